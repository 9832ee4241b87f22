// Each failure undoes only what was done.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int status = 1;
    char *a = malloc(10), *b, *c;
    if (!a) goto out;
    if (!(b = malloc(20))) goto free_a;
    if (getchar() == 'x') {
        if (BAD) free(b);
        goto free_b;
    }
    if (!(c = malloc(30))) goto free_b;
    a[9] = b[19] = c[29] = status = 0;
    free(c);
free_b:
    free(b); //~ double-free
free_a:
    free(a);
out:
    return status;
}
