// A pointer strays to where no block is. Later a block is made there, and its pointer goes the same way.
//@ modes: cc run
#include <stdio.h>
#include <stdlib.h>
static char *volatile slot;
__attribute__((noinline)) static int peek(char *pointer, long index) { return pointer[index]; }
int main(void) {
    char *a = calloc(700, 1), *b = calloc(700, 1);
    volatile long distance = b - a;
    slot = b + distance;
    int sum = peek(slot, -distance);
    char *c = calloc(700, 1);
    slot = c;
    printf("%d\n", sum + peek(slot, 0) + slot[1]);
    free(a), free(b), free(c);
}
