// A large block's shadow is mapped, and given back as the block is filled.
//@ modes: run
//@ opt: -O1
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    enum { SIZE = 5 << 20, HOLE = 3 << 20 | 12345 };
    volatile char *block = malloc(SIZE);
    for (int i = 0; i < SIZE; i++)
        if (i != HOLE || !BAD) block[i] = 1;
    block = realloc((void *)block, SIZE + 9);
    if (block[HOLE - 1] + block[SIZE - 1] == 2) puts("filled");
    if (block[HOLE] == 7) puts("seven"); //~ uninitialized
    block[SIZE + 8 + BAD] = 0; //~ out-of-bounds
    if (BAD) free((void *)block);
    block[HOLE] = 0; //~ use-after-free
    if (!BAD) free((void *)block);
}
