// The key is put at the end, so the search needs no bound.
//@ modes: prove
#include <stdio.h>
int main(void) {
    int v[101], n = 0, i = 0;
    for (int c; n < 100 && (c = getchar()) != EOF;) v[n++] = c;
    v[n] = BAD ? 0 : -1;
    while (v[i] != -1) i++; //~ out-of-bounds
    return i;
}
