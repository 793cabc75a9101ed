/* Helium gathers 16 bytes from 16 offsets in one instruction. */
#include "hardswish.h"

#if HARDSWISH_HELIUM
#include <arm_mve.h>

void hardswish_helium(const int8_t table[256], const int8_t* input, int8_t* output, size_t count) {
    for (; count >= 16; count -= 16, input += 16, output += 16) {
        vst1q_s8(output, vldrbq_gather_offset_s8(table, vld1q_u8((const uint8_t*)input)));
    }
    hardswish_plain(table, input, output, count);
}
#endif
