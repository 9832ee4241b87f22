// Any slot but the last holds a pointer to a global.
//@ modes: prove
#include <stdio.h>
static char small[4], large[8];
int main(void) {
    char *slots[9];
    int n = 0;
    for (int c; n < 8 && (c = getchar()) != EOF;) slots[n++] = c & 1 ? small : large;
    slots[n] = NULL;
    char *chosen = slots[(unsigned)getchar() % (n + 1)];
    if (chosen) chosen[BAD ? 4 : 3] = 1; //~ out-of-bounds
}
