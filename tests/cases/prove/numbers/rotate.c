// An index wraps by a remainder that may be negative.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int n = getchar(), shift = getchar() - 128;
    if (n < 1) return 1;
    char *from = calloc(n, 1), *to = calloc(n, 1);
    for (int i = 0; from && to && i < n; i++) to[BAD ? (i + shift) % n : ((i + shift) % n + n) % n] = from[i]; //~ out-of-bounds
    free(from), free(to);
}
