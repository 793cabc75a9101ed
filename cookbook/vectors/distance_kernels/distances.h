/* Every row of one matrix against every row of another. No allocation, and no dependency. */
#ifndef COOKBOOK_DISTANCES_H
#define COOKBOOK_DISTANCES_H

#include <stddef.h>

typedef enum { EUCLIDEAN, COSINE, INNER_PRODUCT, MANHATTAN, HAMMING, METRICS } metric;

typedef struct {
    const double *queries;
    const void *rows;
    size_t query_count, row_count, dim;
    int rows_are_double; /* or else float */
} operands;

/* Fills out[query][row]. A vector that has no answer, such as NaN, leaves NaN or infinity. */
void distances(metric kind, const operands *in, double *out);

/* The same for Hamming, on rows of `words` 64-bit words. It counts the bits that differ. */
void differing_bits(const unsigned char *queries, size_t query_count, const unsigned char *rows,
                    size_t row_count, size_t words, double *out);

#endif
