#include "hardswish.h"

void hardswish_make_table(int8_t table[256], float in_scale, int in_zero, float out_scale,
                          int out_zero) {
    for (int q = -128; q < 128; ++q) {
        /* In double, because float would miss some answers that lie near a half. This runs once. */
        const double x = (double)in_scale * (q - in_zero);
        const double gate = x <= -3 ? 0 : x >= 3 ? 6 : x + 3;
        double steps = x * gate / (6 * (double)out_scale);
        steps = steps < -256 ? -256 : steps > 256 ? 256 : steps;
        const int y = (int)(steps < 0 ? steps - 0.5 : steps + 0.5) + out_zero;
        table[(uint8_t)q] = (int8_t)(y < -128 ? -128 : y > 127 ? 127 : y);
    }
}

void hardswish_plain(const int8_t table[256], const int8_t* input, int8_t* output, size_t count) {
    for (size_t at = 0; at < count; ++at) output[at] = table[(uint8_t)input[at]];
}

void hardswish_apply(const int8_t table[256], const int8_t* input, int8_t* output, size_t count) {
#if HARDSWISH_NEON
    hardswish_neon(table, input, output, count);
#elif HARDSWISH_HELIUM
    hardswish_helium(table, input, output, count);
#elif HARDSWISH_AVX2
    (__builtin_cpu_supports("avx2") ? hardswish_avx2 : hardswish_plain)(table, input, output, count);
#else
    hardswish_plain(table, input, output, count);
#endif
}
