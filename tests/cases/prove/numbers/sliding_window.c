// A variable-length array, read through a window.
//@ modes: prove
#include <stdio.h>
int main(void) {
    int n = getchar(), width = getchar();
    if (n < 1 || width < 1 || width > n) return 1;
    int values[n], best = 0;
    for (int i = 0; i < n; i++) values[i] = getchar();
    for (int i = 0; i + width <= n + BAD; i++) {
        int sum = 0;
        for (int j = 0; j < width; j++) sum += values[i + j]; //~ out-of-bounds
        if (sum > best) best = sum;
    }
    return best > 9;
}
