/* Exact top-k that reads a quarter of the bytes.
 *
 * Each unit vector is stored as  center + spread * scale * code + residual,  with the residual's
 * length recorded. For a unit query the residual adds at most that length to the score, so the
 * int8 codes give every row a ceiling. Only rows whose ceiling reaches the k-th best exact score
 * are read in float. No fixed number of candidates is involved, so a burst of near-identical
 * photos costs time and never a result. */
#ifndef COOKBOOK_TOP_K_H
#define COOKBOOK_TOP_K_H

#include "dots.h"

#define TOP_K_MAX_DIM 65536

typedef struct {
    size_t rows, dim;
    const float *vectors;   /* rows x dim */
    const int8_t *codes;    /* rows x dim */
    const float *scales;    /* rows */
    const float *residuals; /* rows */
    const float *center;    /* dim */
    const float *spread;    /* dim */
} gallery;

/* Writes each row's ceiling. Returns 0 when out of memory. */
int ceilings_of(const gallery *g, const float *query, dots_fn *dots, float *ceilings);

/* Writes the best k rows, best first, with ties going to the lower row. Needs 1 <= k <= rows.
 * Returns the number of rows that were read in float, or 0 when out of memory. */
size_t top_k(const gallery *g, const float *query, size_t k, dots_fn *dots, int64_t *ids,
             float *scores);

#endif
