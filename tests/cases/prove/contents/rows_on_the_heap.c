// An array of pointers to rows, each of its own block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int rows = getchar(), columns = getchar(), made = 0;
    if (rows < 1 || columns < 1) return 1;
    int **grid = malloc(rows * sizeof *grid);
    if (!grid) return 1;
    while (made < rows && (grid[made] = calloc(columns, sizeof **grid))) made++;
    for (int r = 0; r < made; r++)
        for (int c = 0; c < columns + BAD; c++) grid[r][c] = r; //~ out-of-bounds
    for (int r = 0; r < made; r++) free(grid[r]);
    free(grid);
}
