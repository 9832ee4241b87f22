// Bits of one number guard both the writing and the use.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int flags = getchar(), width, *extra = NULL;
    if (flags & 1) width = getchar();
    if (flags & 4 && !(extra = malloc(sizeof *extra))) return 1;
    if (flags & 1) putchar(width);
    if (flags & (BAD ? 6 : 4)) *extra = 1; //~ null-dereference
    free(extra);
}
