// The path to an error that the input chooses is shown.
//@ modes: prove
//@ stderr: on the way, this comparison is true
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    char *p = malloc(4);
    if (getchar() == 'x' && BAD) free(p);
    free(p); //~ double-free certain=true
}
