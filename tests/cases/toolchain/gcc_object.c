// Code that GCC compiled allocates and fills the block.
//@ unit: OTHER gcc
#include <stdio.h>
#include <stdlib.h>
int *make_row(int count);
#ifdef OTHER
int *make_row(int count) {
    int *row = malloc(count * sizeof *row); //~ allocated
    for (int slot = 0; slot < count; slot++)
        row[slot] = slot;
    return row;
}
#else
int main(int argc, char **argv) {
    int *row = make_row(4);
    printf("%d\n", row[argc + 2 + BAD]); //~ out-of-bounds
    free(row);
}
#endif
