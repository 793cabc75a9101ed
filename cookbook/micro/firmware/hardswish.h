/* HardSwish on int8, as a table of all 256 answers. It needs no heap, no libm and no TFLite. */
#ifndef COOKBOOK_HARDSWISH_H
#define COOKBOOK_HARDSWISH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* table[(uint8_t)q] is x * relu6(x + 3) / 6 for x = in_scale * (q - in_zero), rounded to the
   nearest output step, and a half away from zero. Both scales must be finite and above 0. */
void hardswish_make_table(int8_t table[256], float in_scale, int in_zero, float out_scale,
                          int out_zero);

/* Each kernel takes any length and alignment. `output` may be `input`, but may not overlap it
   otherwise. hardswish_apply calls the fastest that the CPU has. */
void hardswish_apply(const int8_t table[256], const int8_t* input, int8_t* output, size_t count);
void hardswish_plain(const int8_t table[256], const int8_t* input, int8_t* output, size_t count);

#if defined(__aarch64__)
#define HARDSWISH_NEON 1
void hardswish_neon(const int8_t table[256], const int8_t* input, int8_t* output, size_t count);
#elif defined(__ARM_FEATURE_MVE)
#define HARDSWISH_HELIUM 1
void hardswish_helium(const int8_t table[256], const int8_t* input, int8_t* output, size_t count);
#elif defined(__x86_64__) && defined(__GNUC__)
#define HARDSWISH_AVX2 1
void hardswish_avx2(const int8_t table[256], const int8_t* input, int8_t* output, size_t count);
#endif

#ifdef __cplusplus
}
#endif
#endif
