// Each call checks its own coordinates.
//@ modes: prove
#include <stdio.h>
static char grid[40][60];
static void fill(int y, int x) {
    if (y < 0 || y >= 40 + BAD || x < 0 || x >= 60 || grid[y][x]) return; //~ out-of-bounds
    grid[y][x] = 1;
    fill(y + 1, x), fill(y - 1, x), fill(y, x + 1), fill(y, x - 1);
}
int main(void) { fill(getchar(), getchar()); }
