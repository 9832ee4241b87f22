// A flat index is split into a row and a column.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    unsigned rows = (unsigned char)getchar() + 1u, columns = (unsigned char)getchar() + 1u;
    char *a = calloc(rows, columns), *b = malloc(rows * columns);
    for (unsigned i = 0; a && b && i < rows * columns; i++)
        b[i % columns * (BAD ? columns : rows) + i / columns] = a[i]; //~ out-of-bounds
    free(a), free(b);
}
