// Probing with a mask that comes from a shift.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t size = (size_t)1 << (getchar() & 15), mask = size - !BAD;
    int *keys = calloc(size, sizeof *keys);
    if (!keys) return 1;
    for (int c; (c = getchar()) > 0;) {
        size_t at = c * 2654435761u & mask;
        for (size_t tries = 0; tries < size && keys[at] && keys[at] != c; tries++) at = (at + 1) & mask; //~ out-of-bounds
        keys[at] = c;
    }
    free(keys);
}
