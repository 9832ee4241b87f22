// Counts are indexed by a value less its minimum.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int v[100], n = 0, low = 255, high = 0;
    for (int c; n < 100 && (c = getchar()) != EOF; v[n++] = c) {
        if (c < low) low = c;
        if (c > high) high = c;
    }
    if (n == 0) return 1;
    unsigned *counts = calloc(high - low + !BAD, sizeof *counts);
    if (!counts) return 1;
    for (int value = low; value <= high; value++) counts[value - low] = v[0] == value; //~ out-of-bounds
    free(counts);
}
