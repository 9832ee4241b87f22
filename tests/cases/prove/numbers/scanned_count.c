// A count from scanf sizes a block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int n, at;
    if (scanf("%d %d", &n, &at) != 2 || n <= 0 || n > 100000) return 1;
    long *sums = malloc((n + 1) * sizeof *sums);
    if (!sums) return 1;
    sums[0] = 0;
    for (int i = 1; i <= n; i++) sums[i] = sums[i - 1] + i;
    if ((BAD || at >= 0) && at <= n) printf("%ld\n", sums[at]); //~ out-of-bounds
    free(sums);
}
