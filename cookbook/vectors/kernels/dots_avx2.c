#include "dots.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* Only these functions are compiled for AVX2, so the module still loads on older CPUs. */
#define AVX2 __attribute__((target("avx2")))

/* Rows in flight share each load of the query. Taking them from far apart gives the hardware
 * prefetcher that many straight streams to follow. */
enum { STREAMS = 4, LANES = 16 };

AVX2 static inline int32_t sum_lanes(__m256i lanes) {
    __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    sum = _mm_add_epi32(sum, _mm_shuffle_epi32(sum, _MM_SHUFFLE(1, 0, 3, 2)));
    sum = _mm_add_epi32(sum, _mm_shuffle_epi32(sum, _MM_SHUFFLE(2, 3, 0, 1)));
    return _mm_cvtsi128_si32(sum);
}

AVX2 void dots_avx2(const int8_t *codes, size_t rows, size_t dim, const int16_t *query,
                    int32_t *out) {
    const size_t stride = rows / STREAMS, body = dim - dim % LANES;
    for (size_t row = 0; row < stride; row++) {
        const int8_t *at[STREAMS];
        __m256i sums[STREAMS];
        for (int s = 0; s < STREAMS; s++) {
            at[s] = codes + (row + s * stride) * dim;
            sums[s] = _mm256_setzero_si256();
        }
        for (size_t i = 0; i < body; i += LANES) {
            const __m256i weights = _mm256_loadu_si256((const __m256i *)(query + i));
            for (int s = 0; s < STREAMS; s++) {
                const __m256i wide = _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)(at[s] + i)));
                sums[s] = _mm256_add_epi32(sums[s], _mm256_madd_epi16(wide, weights));
            }
        }
        for (int s = 0; s < STREAMS; s++)
            out[row + s * stride] = sum_lanes(sums[s]) + dot_plain(at[s], query, body, dim);
    }
    const size_t done = stride * STREAMS;
    dots_reference(codes + done * dim, rows - done, dim, query, out + done);
}
#endif
