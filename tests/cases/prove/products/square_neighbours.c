// A square grid, filled and then read around each cell.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int n = getchar();
    if (n < 3) return 1;
    int *grid = malloc(n * n * sizeof *grid), sum = 0;
    if (!grid) return 1;
    for (int i = 0; i < n * n; i++) grid[i] = i & 1;
    for (int y = 1; y < n - !BAD; y++)
        for (int x = 1; x < n - 1; x++) sum |= grid[(y + 1) * n + x] + grid[(y - 1) * n + x - 1]; //~ out-of-bounds
    free(grid);
    return sum > 1;
}
