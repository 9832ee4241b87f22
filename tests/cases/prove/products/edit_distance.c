// A table with a row and a column to spare.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar(), m = (unsigned char)getchar();
    int *d = calloc((n + 1) * (m + !BAD), sizeof *d);
    if (!d) return 1;
    for (size_t i = 1; i <= n; i++)
        for (size_t j = 1; j <= m; j++)
            d[i * (m + 1) + j] = d[(i - 1) * (m + 1) + j - 1] ^ d[i * (m + 1) + j - 1]; //~ out-of-bounds
    free(d);
}
