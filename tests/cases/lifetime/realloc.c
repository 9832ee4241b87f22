// `realloc` moves a block even when it shrinks, yet growing byte by byte stays cheap.
//@ modes: cc run
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    volatile char *old = calloc(40, 1);
    volatile char *new = realloc((void *)old, 39); //~ freed
    printf("%d\n", (BAD ? old : new)[0]); //~ use-after-free
    long sum = 0;
    for (long size = 40; size < 400000; size++) new = realloc((void *)new, size), new[size - 1] = size % 100;
    new = realloc((void *)new, 40 << 20);
    new[(40 << 20) - 1] = 3;
    new = realloc((void *)new, 80 << 20);
    for (long at = 39; at < 399999; at++) sum += new[at];
    printf("%ld %d\n", sum, new[(40 << 20) - 1]);
    free((void *)new);
}
