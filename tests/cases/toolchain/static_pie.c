// The same for a static program that relocates itself.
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
