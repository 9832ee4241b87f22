// A walk on a grid goes by a table of steps.
//@ modes: prove
#include <stdbool.h>
#include <stdio.h>
static const int dx[4] = {1, 0, -1, 0}, dy[4] = {0, 1, 0, -1};
static bool inside(int x, int y) { return x >= 0 && x < 60 && y >= 0 && y < 40 + BAD; }
int main(void) {
    static char seen[40][60];
    int x = 0, y = 0;
    for (int c; (c = getchar()) != EOF;) {
        if (inside(x + dx[c & 3], y + dy[c & 3])) x += dx[c & 3], y += dy[c & 3];
        seen[y][x] = 1; //~ out-of-bounds
    }
}
