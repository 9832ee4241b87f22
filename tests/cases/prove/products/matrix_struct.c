// A matrix keeps its sides beside its cells.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct matrix { size_t rows, columns; int *cells; };
static int *at(struct matrix *m, size_t row, size_t column) { return &m->cells[row * m->columns + column]; }
int main(void) {
    struct matrix m = {(getchar() & 127) + 1, (getchar() & 127) + 1, NULL};
    if (!(m.cells = calloc(m.rows * m.columns, sizeof(int)))) return 1;
    for (int r, c; (r = getchar()) != EOF && (c = getchar()) != EOF;)
        *at(&m, r % m.rows, c % (BAD ? m.rows : m.columns)) = 1; //~ out-of-bounds
    free(m.cells);
}
