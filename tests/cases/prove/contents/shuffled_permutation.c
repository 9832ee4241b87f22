// A permutation of a heap array indexes another.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar() * 9u + 1;
    size_t *order = malloc(n * sizeof *order);
    char *seen = calloc(n, 1);
    if (order && seen) {
        for (size_t i = 0; i < n; i++) order[i] = i + BAD;
        for (size_t i = n - 1; i > 0; i--) {
            size_t j = (unsigned char)getchar() % (i + 1), kept = order[i];
            order[i] = order[j], order[j] = kept;
        }
        for (size_t i = 0; i < n; i++) seen[order[i]] = 1; //~ out-of-bounds
    }
    free(order), free(seen);
}
