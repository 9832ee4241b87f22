// The rows of a triangle lie one after another.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar() + 1u;
    int *cells = calloc(n * (n + 1) / 2, sizeof *cells);
    for (size_t i = 0; cells && i < n; i++)
        for (size_t j = 0; j <= i + BAD; j++) cells[i * (i + 1) / 2 + j] = 1; //~ out-of-bounds
    free(cells);
}
