#include "dots.h"

#ifdef DOTS_WITH_SDOT
#ifndef __ARM_FEATURE_DOTPROD
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif
#include <arm_neon.h>

enum { STREAMS = 4, LANES = 16 };

/* SDOT multiplies bytes, so a query's value is split as 256 * high + low + 128, with both parts
 * signed. Three exact sums then give the same bits as the other kernels. They may wrap on the way,
 * since their total fits. */
void dots_sdot(const int8_t *codes, size_t rows, size_t dim, const int16_t *query, int32_t *out) {
    const size_t stride = rows / STREAMS, body = dim - dim % LANES;
    const int8x16_t ones = vdupq_n_s8(1), sign = vdupq_n_s8(-128);
    for (size_t row = 0; row < stride; row++) {
        const int8_t *at[STREAMS];
        int32x4_t high[STREAMS], low[STREAMS], plain[STREAMS];
        for (int s = 0; s < STREAMS; s++) {
            at[s] = codes + (row + s * stride) * dim;
            high[s] = low[s] = plain[s] = vdupq_n_s32(0);
        }
        for (size_t i = 0; i < body; i += LANES) {
            const int8x16x2_t bytes = vld2q_s8((const int8_t *)(query + i));
            const int8x16_t low_bytes = veorq_s8(bytes.val[0], sign);
            for (int s = 0; s < STREAMS; s++) {
                const int8x16_t packed = vld1q_s8(at[s] + i);
                high[s] = vdotq_s32(high[s], packed, bytes.val[1]);
                low[s] = vdotq_s32(low[s], packed, low_bytes);
                plain[s] = vdotq_s32(plain[s], packed, ones);
            }
        }
        for (int s = 0; s < STREAMS; s++) {
            const uint32_t sum = 256 * (uint32_t)vaddvq_s32(high[s]) + (uint32_t)vaddvq_s32(low[s]) +
                                 128 * (uint32_t)vaddvq_s32(plain[s]);
            out[row + s * stride] = (int32_t)sum + dot_plain(at[s], query, body, dim);
        }
    }
    const size_t done = stride * STREAMS;
    dots_neon(codes + done * dim, rows - done, dim, query, out + done);
}
#endif
