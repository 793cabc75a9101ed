#include "dots.h"

#if defined(__aarch64__)
#include <arm_neon.h>

enum { LANES = 16 };

/* Armv8.0 only, so that it runs on a Cortex-A53. Four sums keep the multiplier busy. */
void dots_neon(const int8_t *codes, size_t rows, size_t dim, const int16_t *query, int32_t *out) {
    const size_t body = dim - dim % LANES;
    for (size_t row = 0; row < rows; row++, codes += dim) {
        int32x4_t a = vdupq_n_s32(0), b = a, c = a, d = a;
        for (size_t i = 0; i < body; i += LANES) {
            const int8x16_t packed = vld1q_s8(codes + i);
            const int16x8_t low = vmovl_s8(vget_low_s8(packed)), high = vmovl_high_s8(packed);
            const int16x8_t first = vld1q_s16(query + i), second = vld1q_s16(query + i + 8);
            a = vmlal_s16(a, vget_low_s16(low), vget_low_s16(first));
            b = vmlal_high_s16(b, low, first);
            c = vmlal_s16(c, vget_low_s16(high), vget_low_s16(second));
            d = vmlal_high_s16(d, high, second);
        }
        const int32_t sum = vaddvq_s32(vaddq_s32(vaddq_s32(a, b), vaddq_s32(c, d)));
        out[row] = sum + dot_plain(codes, query, body, dim);
    }
}
#endif
