// A value is set when a flag is.
//@ modes: prove
#include <stdio.h>
int main(void) {
    int best, found = 0;
    for (int c; (c = getchar()) != EOF;)
        if (c > 'a' && (!found || c > best)) best = c, found = 1;
    if (found || BAD) printf("%d\n", best); //~ uninitialized
}
