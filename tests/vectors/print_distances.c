/* Prints every metric exactly, at sizes around the lanes, for comparing two machines. */
#include <stdio.h>
#include <stdlib.h>

#include "distances.h"

enum { ROWS = 3 };

int main(void) {
    unsigned state = 1;
    for (size_t dim = 1; dim < 50; dim++) {
        double *query = malloc(dim * sizeof *query), out[ROWS];
        float *rows = malloc(ROWS * dim * sizeof *rows);
        for (size_t i = 0; i < ROWS * dim; i++) {
            state = state * 1664525u + 1013904223u;
            query[i % dim] = rows[i] = (float)(state >> 8) / 1e6f - 8;
        }
        for (metric kind = 0; kind < METRICS; kind++) {
            distances(kind, &(operands){query, rows, 1, ROWS, dim, 0}, out);
            printf("%a %a %a\n", out[0], out[1], out[2]);
        }
        differing_bits((void *)query, 1, (void *)rows, 1, dim, out);
        printf("%a\n", out[0]);
        free(query);
        free(rows);
    }
    return 0;
}
