/* A shuffle reaches 16 bytes, and gives 0 for a negative index. Each row of 16 is stored as its XOR
   with the row before, and the index falls by 16 a row. The rows up to the right one then answer,
   and their XOR is that row's entry. The two halves of the table share the index. */
#include "hardswish.h"

#if HARDSWISH_AVX2
#include <immintrin.h>

__attribute__((target("avx2"))) void hardswish_avx2(const int8_t table[256], const int8_t* input,
                                                    int8_t* output, size_t count) {
    __m256i rows[16];
    for (int row = 0; row < 16; ++row) {
        rows[row] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)table + row));
    }
    for (int row = 15; row > 0; --row) {
        if (row != 8) rows[row] = _mm256_xor_si256(rows[row], rows[row - 1]);
    }
    size_t at = 0;
    for (; at + 32 <= count; at += 32) {
        const __m256i values = _mm256_loadu_si256((const __m256i*)(input + at));
        __m256i index = _mm256_and_si256(values, _mm256_set1_epi8(127));
        __m256i positive = _mm256_setzero_si256(), negative = positive;
        for (int row = 0; row < 8; ++row) {
            positive = _mm256_xor_si256(positive, _mm256_shuffle_epi8(rows[row], index));
            negative = _mm256_xor_si256(negative, _mm256_shuffle_epi8(rows[8 + row], index));
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        }
        _mm256_storeu_si256((__m256i*)(output + at), _mm256_blendv_epi8(positive, negative, values));
    }
    hardswish_plain(table, input + at, output + at, count - at);
}
#endif
