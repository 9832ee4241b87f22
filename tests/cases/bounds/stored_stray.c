// A stray pointer has the value of a good one, and keeps its own block through memory, calls, `memcpy` and `realloc`.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
struct cursor { long moves; int *at; };
__attribute__((noinline)) static int *pass(int *pointer) { return pointer; }
int *(*volatile relay)(int *) = pass;
__attribute__((noinline)) static void poke(struct cursor *cursor) {
    int *at = relay(cursor->at);
    *at = 1; //~ out-of-bounds block.size=40
}
int main(void) {
    int *block = calloc(10, sizeof *block), *other = calloc(12, sizeof *other);
    struct cursor *stray = calloc(1, sizeof *stray), *good = calloc(1, sizeof *good), *copy = calloc(1, sizeof *copy);
    volatile long distance = (long)((uintptr_t)other - (uintptr_t)block) / 4 + 2, size = sizeof *copy;
    stray->at = block + distance;
    good->at = other + 2;
    memcpy(copy, BAD ? stray : good, size);
    copy = realloc(copy, 4000);
    poke(copy);
    free(block), free(other), free(stray), free(good), free(copy);
}
