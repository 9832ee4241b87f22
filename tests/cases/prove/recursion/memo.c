// A table of results, indexed by the argument.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
static unsigned long fibonacci(unsigned long *memo, int n) {
    if (n < 2) return n;
    if (!memo[n]) memo[n] = fibonacci(memo, n - 1) + fibonacci(memo, n - 2); //~ out-of-bounds
    return memo[n];
}
int main(void) {
    int n = getchar();
    unsigned long *memo = n < 0 ? NULL : calloc(n + !BAD, sizeof *memo);
    if (memo) printf("%lu\n", fibonacci(memo, n));
    free(memo);
}
