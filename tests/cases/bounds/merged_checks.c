// Accesses that share one comparison are still reported each at its own line, and only if they happen.
#include <stdlib.h>
struct wide { long a, b, c, d; };
__attribute__((noinline)) static void fill(struct wide *wide) {
    ((volatile long *)wide)[0] = 1;
    ((volatile long *)wide)[3] = 4; //~ out-of-bounds
    ((volatile long *)wide)[1] = 2;
}
__attribute__((noinline)) static void stop(long *cells, int early) {
    *(volatile long *)cells = 1;
    if (early) return;
    *(volatile long *)&cells[9] = 1;
}
int main(int one, char **words) {
    long *cells = malloc(one * (BAD ? 24 : 32));
    fill((struct wide *)cells);
    stop(cells, one);
    free(cells);
}
