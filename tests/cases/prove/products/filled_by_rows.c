// Nested loops write every cell, and others read them.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t rows = (unsigned char)getchar() + 1u, columns = (unsigned char)getchar() + 1u;
    int *cells = malloc(rows * columns * sizeof *cells), found = 0;
    if (!cells) return 1;
    for (size_t r = BAD; r < rows; r++)
        for (size_t c = 0; c < columns; c++) cells[r * columns + c] = getchar();
    for (size_t c = 0; c < columns; c++)
        for (size_t r = 0; r < rows; r++)
            if (cells[r * columns + c] == 'x') found = 1; //~ uninitialized
    free(cells);
    return found;
}
