// A block crosses from one unit to another, however the program is built.

//@ variant: levels
// Both ends of the supported range of clang, at every level.
//@ clang: 19 22
//@ opt: -O0 -O1 -O2 -O3 -Os
//@ unit: OTHER

//@ variant: full-lto
// The linker optimises code that is already checked.
//@ clang: 19 22
//@ opt: -O2
//@ unit: OTHER -flto
//@ flags: -flto -fuse-ld=lld

//@ variant: thin-lto
//@ clang: 19 22
//@ opt: -O2
//@ unit: OTHER -flto=thin
//@ flags: -flto=thin -fuse-ld=lld

//@ variant: shared-library
// The program is at a fixed address.
//@ unit: OTHER shared
//@ flags: -no-pie -fno-pie

//@ variant: other-assembler
// Slow paths are inline assembly, in a subsection of their function's section.
//@ opt: -O2
//@ unit: OTHER -fno-integrated-as -ffunction-sections
//@ flags: -Wl,--gc-sections

//@ variant: static
// No dynamic linker puts the runtime in front of the C library.
//@ unit: OTHER
//@ flags: -static

//@ variant: static-pie
//@ opt: -O2
//@ unit: OTHER -fPIE
//@ flags: -static-pie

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
