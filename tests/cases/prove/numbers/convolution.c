// Each output takes a sum of two indices.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar() + 1u, m = (unsigned char)getchar() + 1u;
    unsigned *a = calloc(n, 4), *b = calloc(m, 4), *c = calloc(n + m - 1 - BAD, 4);
    for (size_t i = 0; a && b && c && i < n; i++)
        for (size_t j = 0; j < m; j++) c[i + j] += a[i] * b[j]; //~ out-of-bounds
    free(a), free(b), free(c);
}
