// Aligned pieces are cut from one block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct arena { unsigned char *base; size_t size, used; };
static void *take(struct arena *a, size_t n) {
    size_t start = (a->used + 7) & ~(size_t)7;
    if ((!BAD && start > a->size) || n > a->size - start) return NULL;
    a->used = start + n;
    return a->base + start;
}
int main(void) {
    struct arena a = {malloc(1001), 1001, 0};
    if (!a.base) return 1;
    for (int c; (c = getchar()) != EOF;) {
        char *piece = take(&a, c);
        if (!piece) break;
        memset(piece, 0, c); //~ out-of-bounds
    }
    free(a.base);
}
