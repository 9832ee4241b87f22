// Rows are allocated, then written, then read.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int rows = getchar(), columns = getchar();
    if (rows < 1 || columns < 1) return 1;
    int **grid = malloc(rows * sizeof *grid);
    if (!grid) return 1;
    for (int r = 0; r < rows; r++)
        if (!(grid[r] = malloc(columns * sizeof **grid))) {
            while (r--) free(grid[r]);
            free(grid);
            return 1;
        }
    for (int r = BAD; r < rows; r++)
        for (int c = 0; c < columns; c++) grid[r][c] = getchar();
    for (int r = 0; r < rows; r++) putchar(grid[r][columns - 1]); //~ uninitialized
    for (int r = 0; r < rows; r++) free(grid[r]);
    free(grid);
}
