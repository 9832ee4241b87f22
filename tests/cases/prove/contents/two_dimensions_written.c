// A local table is written by rows and read by columns.
//@ modes: prove
#include <stdio.h>
int main(void) {
    int table[20][30];
    for (int r = 0; r < 20; r++)
        for (int c = 0; c < 30 - BAD; c++) table[r][c] = getchar();
    for (int c = 0; c < 30; c++)
        for (int r = 0; r < 20; r++) putchar(table[r][c]); //~ uninitialized
}
