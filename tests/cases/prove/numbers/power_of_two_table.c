// A table's size is a power of two that the input chooses.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t size = (size_t)1 << (getchar() & 15);
    int *table = calloc(size, sizeof *table);
    if (!table) return 1;
    unsigned hash = 0;
    for (int c; (c = getchar()) != EOF;) {
        hash = hash * 31 + c;
        table[hash & (size - !BAD)] = c; //~ out-of-bounds
    }
    free(table);
}
