// Three matrices that share their sides.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (getchar() & 63) + 1, m = (getchar() & 63) + 1, p = (getchar() & 63) + 1;
    unsigned *a = calloc(n * m, 4), *b = calloc(m * p, 4), *c = calloc(n * p, 4);
    if (a && b && c)
        for (size_t i = 0; i < n; i++)
            for (size_t j = 0; j < p; j++)
                for (size_t k = 0; k < m; k++) c[i * p + j] += a[i * m + k] * b[k * (BAD ? m : p) + j]; //~ out-of-bounds
    free(a), free(b), free(c);
}
