// Three dimensions in one block.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t w = (getchar() & 31) + 1, h = (getchar() & 31) + 1, d = (getchar() & 31) + 1;
    char *cells = malloc(w * h * d);
    for (size_t z = 0; cells && z < d; z++)
        for (size_t y = 0; y < h; y++)
            for (size_t x = 0; x < w; x++) cells[(z * (BAD ? w : h) + y) * w + x] = 0; //~ out-of-bounds
    free(cells);
}
