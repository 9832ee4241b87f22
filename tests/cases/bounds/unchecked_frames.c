// Stacks go through code that has no frame pointers.
//@ unit: LIBRARY gcc -O2 -fomit-frame-pointer
#include <stdlib.h>
char *make(long size);
#ifdef LIBRARY
__attribute__((noinline)) static char *inner(long size) { volatile long pad[9] = {size}; char *made = malloc(pad[0]); return made + pad[1]; }
char *make(long size) { volatile long pad[33] = {size}; char *made = inner(pad[0]); return made + pad[1]; }
#else
int main(void) {
    volatile char *made = make(5);
    made[4 + BAD] = 1; //~ out-of-bounds block.allocated.2.function=main
    free((void *)made);
}
#endif
