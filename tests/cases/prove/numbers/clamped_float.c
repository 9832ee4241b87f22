// A float is turned into an index, which is then clamped.
//@ modes: prove
#include <stdio.h>
int main(void) {
    int bins[20] = {0};
    for (double x; scanf("%lf", &x) == 1 && x > -1e6 && x < 1e6;) {
        int bin = (int)(x * 20);
        if (bin < 0) bin = 0;
        if (bin > 19 + BAD) bin = 19;
        bins[bin]++; //~ out-of-bounds
    }
    return bins[3];
}
