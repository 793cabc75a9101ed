#include "top_k.h"

#include <math.h>
#include <stdlib.h>

/* Covers float32 rounding in the ceiling and in the exact score. */
#define ROUNDING_SLACK 2e-5f

typedef struct {
    float score;
    int64_t id;
} hit;

static inline int worse(hit a, hit b) {
    return a.score < b.score || (a.score == b.score && a.id > b.id);
}

/* A binary heap with its worst hit at the root. */
static void sift_down(hit *heap, size_t size, size_t at) {
    const hit moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        if (child + 1 < size && worse(heap[child + 1], heap[child])) child++;
        if (!worse(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void make_heap(hit *heap, size_t size) {
    for (size_t at = size / 2; at-- > 0;) sift_down(heap, size, at);
}

static inline void offer(hit *heap, size_t size, hit candidate) {
    if (!worse(heap[0], candidate)) return;
    heap[0] = candidate;
    sift_down(heap, size, 0);
}

/* A fixed order of additions: compilers vectorise it, and every CPU gets the same bits. */
static float dot_float(const float *a, const float *b, size_t dim) {
    enum { LANES = 16 };
    float lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= dim; i += LANES)
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < dim; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}

typedef struct {
    float step;  /* the value of one unit of the rounded query */
    float error; /* the most that rounding can change its product with a row of codes */
} rounding;

static rounding round_query(const gallery *g, const float *query, int16_t *out) {
    double largest = 0, total = 0, error = 0;
    for (size_t i = 0; i < g->dim; i++) {
        const double size = fabs((double)query[i] * g->spread[i]);
        if (size > largest) largest = size;
        total += size;
    }
    /* As fine as int16 allows, and coarse enough for int32 sums. */
    const double step = fmax(largest / INT16_MAX, total / (INT32_MAX / 128 - (double)g->dim));
    for (size_t i = 0; i < g->dim; i++) {
        const double weight = (double)query[i] * g->spread[i];
        out[i] = step > 0 && isfinite(total) ? (int16_t)lrint(weight / step) : 0;
        error += fabs(weight - out[i] * step);
    }
    return (rounding){(float)step, (float)(127 * error)};
}

static hit rescore(const gallery *g, const float *query, int64_t id) {
    return (hit){dot_float(g->vectors + id * g->dim, query, g->dim), id};
}

/* Leaves the best k in the heap, and returns how many rows were rescored. */
static size_t select_best(const gallery *g, const float *query, float *ceilings, hit *heap,
                          size_t k) {
    /* The k highest ceilings are nearly the answer, so their exact scores set a high bar. */
    for (size_t row = 0; row < k; row++) heap[row] = (hit){ceilings[row], (int64_t)row};
    make_heap(heap, k);
    for (size_t row = k; row < g->rows; row++)
        if (ceilings[row] > heap[0].score) offer(heap, k, (hit){ceilings[row], (int64_t)row});
    for (size_t i = 0; i < k; i++) {
        heap[i] = rescore(g, query, heap[i].id);
        ceilings[heap[i].id] = -INFINITY;
    }
    make_heap(heap, k);

    size_t rescored = k;
    for (size_t row = 0; row < g->rows; row++) {
        if (!(ceilings[row] >= heap[0].score)) continue;
        offer(heap, k, rescore(g, query, (int64_t)row));
        rescored++;
    }
    return rescored;
}

int ceilings_of(const gallery *g, const float *query, dots_fn *dots, float *ceilings) {
    int16_t *rounded = malloc(g->dim * sizeof *rounded);
    int32_t *products = malloc(g->rows * sizeof *products);
    const int has_memory = rounded && products;

    if (has_memory) {
        const rounding r = round_query(g, query, rounded);
        const float base = dot_float(g->center, query, g->dim) + ROUNDING_SLACK;
        dots(g->codes, g->rows, g->dim, rounded, products);
        for (size_t row = 0; row < g->rows; row++)
            ceilings[row] =
                base + g->scales[row] * (r.step * (float)products[row] + r.error) + g->residuals[row];
    }
    free(rounded);
    free(products);
    return has_memory;
}

size_t top_k(const gallery *g, const float *query, size_t k, dots_fn *dots, int64_t *ids,
             float *scores) {
    float *ceilings = malloc(g->rows * sizeof *ceilings);
    hit *heap = malloc(k * sizeof *heap);
    size_t rescored = 0;

    if (ceilings && heap && ceilings_of(g, query, dots, ceilings)) {
        rescored = select_best(g, query, ceilings, heap, k);
        for (size_t left = k; left-- > 0;) {
            ids[left] = heap[0].id;
            scores[left] = heap[0].score;
            heap[0] = heap[left];
            sift_down(heap, left, 0);
        }
    }
    free(ceilings);
    free(heap);
    return rescored;
}
