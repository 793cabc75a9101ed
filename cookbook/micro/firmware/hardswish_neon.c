/* A lookup reaches 64 bytes. Past that, tbl gives 0 and tbx keeps what it had, so four cover 256. */
#include "hardswish.h"

#if HARDSWISH_NEON
#include <arm_neon.h>

void hardswish_neon(const int8_t table[256], const int8_t* input, int8_t* output, size_t count) {
    const int8x16x4_t first = vld1q_s8_x4(table), second = vld1q_s8_x4(table + 64);
    const int8x16x4_t third = vld1q_s8_x4(table + 128), fourth = vld1q_s8_x4(table + 192);
    const uint8x16_t quarter = vdupq_n_u8(64);
    size_t at = 0;
    for (; at + 16 <= count; at += 16) {
        uint8x16_t index = vld1q_u8((const uint8_t*)input + at);
        int8x16_t found = vqtbl4q_s8(first, index);
        found = vqtbx4q_s8(found, second, index = vsubq_u8(index, quarter));
        found = vqtbx4q_s8(found, third, index = vsubq_u8(index, quarter));
        vst1q_s8(output + at, vqtbx4q_s8(found, fourth, vsubq_u8(index, quarter)));
    }
    hardswish_plain(table, input + at, output + at, count - at);
}
#endif
