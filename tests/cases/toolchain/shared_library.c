// The block crosses into a checked shared library, from a program at a fixed address.
//@ unit: OTHER shared
//@ flags: -no-pie -fno-pie
#include <stdio.h>
#include <stdlib.h>
int read_row(const int *row, int slot);
#ifdef OTHER
int read_row(const int *row, int slot) {
    return row[slot]; //~ out-of-bounds
}
#else
int main(int argc, char **argv) {
    int *row = calloc(4, sizeof *row); //~ allocated
    printf("%d\n", read_row(row, argc + 2 + BAD));
    free(row);
}
#endif
