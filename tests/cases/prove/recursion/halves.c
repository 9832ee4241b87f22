// A range is halved by pointer and length.
//@ modes: prove
#include <stdio.h>
static int largest(const unsigned char *a, size_t n) {
    if (n == 1) return a[0]; //~ out-of-bounds
    int left = largest(a, n / 2), right = largest(a + n / 2 + BAD, n - n / 2);
    return left > right ? left : right;
}
int main(void) {
    unsigned char data[1000];
    size_t n = fread(data, 1, sizeof data, stdin);
    return n ? largest(data, n) : 0;
}
