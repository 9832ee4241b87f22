// A cursor that moves on through nested loops.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int rows = getchar(), columns = getchar();
    if (rows < 1 || columns < 1) return 1;
    short *cells = malloc(sizeof *cells * rows * columns), *cursor = cells;
    if (!cells) return 1;
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < columns + BAD; c++) *cursor++ = r; //~ out-of-bounds
    free(cells);
}
