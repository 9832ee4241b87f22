// An array is written from its end.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int n = getchar();
    if (n < 1) return 1;
    int *v = malloc(n * sizeof *v);
    if (!v) return 1;
    for (int i = n - 1; i >= BAD; i--) v[i] = getchar();
    for (int i = 0; i < n; i++) putchar(v[i]); //~ uninitialized
    free(v);
}
