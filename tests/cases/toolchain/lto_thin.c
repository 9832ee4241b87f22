// The linker optimises code that is already checked.
//@ clang: 19 22
//@ opt: -O2
//@ unit: OTHER -flto=thin
//@ flags: -flto=thin -fuse-ld=lld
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
