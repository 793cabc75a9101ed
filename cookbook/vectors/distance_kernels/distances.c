/* Plain C, shaped so that compilers make AVX2 or NEON of it.
 *
 * A compiler may not reorder a floating-point sum, so each sum is split into LANES independent
 * ones here. They are doubles: near a threshold the last digits decide, and on a large gallery
 * the widening hides behind the wait for memory. */
#include "distances.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define LANES 16
#define TILE_BYTES 65536 /* of rows, which stay in the cache while every query passes */
#define INLINE static inline __attribute__((always_inline))

INLINE double term(metric kind, double a, double b) {
    switch (kind) {
    case EUCLIDEAN: return (a - b) * (a - b);
    case MANHATTAN: return fabs(a - b);
    case HAMMING: return a != b;
    default: return a * b;
    }
}

INLINE double element(const void *row, int is_double, size_t i) {
    return is_double ? ((const double *)row)[i] : ((const float *)row)[i];
}

INLINE double sum(metric kind, const void *a, int a_is_double, const void *b, int b_is_double,
                  size_t dim) {
    double lanes[LANES] = {0}, total = 0;
    size_t i = 0;
    for (; i + LANES <= dim; i += LANES)
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] +=
                term(kind, element(a, a_is_double, i + lane), element(b, b_is_double, i + lane));
    for (; i < dim; i++) total += term(kind, element(a, a_is_double, i), element(b, b_is_double, i));
    for (size_t width = LANES / 2; width; width /= 2)
        for (size_t lane = 0; lane < width; lane++) lanes[lane] += lanes[lane + width];
    return total + lanes[0];
}

INLINE double length(const void *row, int is_double, size_t dim) {
    const double squared = sum(INNER_PRODUCT, row, is_double, row, is_double, dim);
    return isnormal(squared) ? sqrt(squared) : NAN;
}

INLINE double cosine_distance(double dot, double lengths) {
    const double distance = 1 - dot / lengths;
    return distance < 0 ? 0 : distance > 2 ? 2 : distance;
}

enum { MOST_IN_TILE = 256 };

INLINE void fill(metric kind, int is_double, const operands *in, double *out) {
    const size_t dim = in->dim, row_bytes = dim * (is_double ? sizeof(double) : sizeof(float));
    const size_t fitting = TILE_BYTES / row_bytes + 1;
    const size_t tile = fitting < MOST_IN_TILE ? fitting : MOST_IN_TILE;
    double lengths[MOST_IN_TILE];

    for (size_t first = 0; first < in->row_count; first += tile) {
        const size_t count = in->row_count - first < tile ? in->row_count - first : tile;
        for (size_t q = 0; q < in->query_count; q++) {
            const double *query = in->queries + q * dim;
            const double own = kind == COSINE ? length(query, 1, dim) : 0;
            for (size_t r = 0; r < count; r++) {
                const char *row = (const char *)in->rows + (first + r) * row_bytes;
                double value = sum(kind, query, 1, row, is_double, dim);
                if (kind == COSINE && q == 0) lengths[r] = length(row, is_double, dim);
                if (kind == COSINE) value = cosine_distance(value, own * lengths[r]);
                if (kind == EUCLIDEAN) value = sqrt(value);
                if (kind == HAMMING) value /= (double)dim;
                out[q * in->row_count + first + r] = value;
            }
        }
    }
}

/* Each case gets its own loop, with no branch left inside. */
INLINE void specialised(metric kind, const operands *in, double *out) {
#define CASE(name) \
    case name: in->rows_are_double ? fill(name, 1, in, out) : fill(name, 0, in, out); break;
    switch (kind) {
        CASE(EUCLIDEAN) CASE(COSINE) CASE(INNER_PRODUCT) CASE(MANHATTAN) CASE(HAMMING)
    default: break;
    }
}

INLINE void count_bits(const unsigned char *queries, size_t query_count, const unsigned char *rows,
                       size_t row_count, size_t words, double *out) {
    for (size_t q = 0; q < query_count; q++)
        for (size_t r = 0; r < row_count; r++) {
            int64_t count = 0;
            for (size_t w = 0; w < words; w++) {
                uint64_t a, b;
                memcpy(&a, queries + (q * words + w) * sizeof a, sizeof a);
                memcpy(&b, rows + (r * words + w) * sizeof b, sizeof b);
                count += __builtin_popcountll(a ^ b);
            }
            *out++ = (double)count;
        }
}

#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2,popcnt")))
#define HAS_WIDE() __builtin_cpu_supports("avx2")
#else
#define WIDE
#define HAS_WIDE() 0 /* NEON is part of aarch64, so the plain build has it */
#endif

WIDE static void wide_distances(metric kind, const operands *in, double *out) {
    specialised(kind, in, out);
}

WIDE static void wide_bits(const unsigned char *queries, size_t query_count,
                           const unsigned char *rows, size_t row_count, size_t words, double *out) {
    count_bits(queries, query_count, rows, row_count, words, out);
}

void distances(metric kind, const operands *in, double *out) {
    if (HAS_WIDE()) wide_distances(kind, in, out);
    else specialised(kind, in, out);
}

void differing_bits(const unsigned char *queries, size_t query_count, const unsigned char *rows,
                    size_t row_count, size_t words, double *out) {
    if (HAS_WIDE()) wide_bits(queries, query_count, rows, row_count, words, out);
    else count_bits(queries, query_count, rows, row_count, words, out);
}
