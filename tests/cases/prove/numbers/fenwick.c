// Adding and removing the lowest set bit.
//@ modes: prove
#include <stdio.h>
static int tree[1001];
int main(void) {
    int sum = 0;
    for (int c; (c = getchar()) != EOF;) {
        for (int i = c + 1; i <= (BAD ? 1024 : 1000); i += i & -i) tree[i] ^= c; //~ out-of-bounds
        for (int i = c; i > 0; i -= i & -i) sum ^= tree[i];
    }
    return sum;
}
