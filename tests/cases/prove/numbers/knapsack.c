// A table is walked backwards by each weight.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int limit = getchar();
    if (limit < 0) return 0;
    int *best = calloc(limit + 1, sizeof *best);
    if (!best) return 1;
    for (int weight; (weight = getchar()) > 0;)
        for (int w = limit; w >= weight - BAD; w--)
            if (best[w - weight] < best[w] + 1) best[w] = weight; //~ out-of-bounds
    free(best);
}
