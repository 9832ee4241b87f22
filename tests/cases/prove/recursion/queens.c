// Each level reads what the levels above it wrote.
//@ modes: prove
#include <stdio.h>
static int place(int *columns, int row, int n) {
    if (row == n) return 1;
    int count = 0;
    for (int c = 0; c < n; c++) {
        int ok = 1;
        for (int r = 0; r < row + BAD; r++)
            if (columns[r] == c) ok = 0; //~ uninitialized
        columns[row] = c;
        if (ok) count ^= place(columns, row + 1, n);
    }
    return count;
}
int main(void) {
    int columns[12], n = getchar();
    return n >= 1 && n <= 12 && place(columns, 0, n);
}
