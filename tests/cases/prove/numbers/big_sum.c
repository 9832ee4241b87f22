// Two numbers of many digits are added, with room for the carry.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    unsigned char a[300], b[300];
    size_t n = fread(a, 1, 300, stdin), m = fread(b, 1, 300, stdin), longer = n > m ? n : m, i;
    unsigned char *sum = malloc(longer + !BAD);
    if (!sum) return 1;
    unsigned carry = 0;
    for (i = 0; i < n || i < m; i++) {
        carry += (i < n ? a[i] : 0) + (i < m ? b[i] : 0);
        sum[i] = carry, carry >>= 8;
    }
    if (carry) sum[i++] = carry; //~ out-of-bounds
    while (i > 0) putchar(sum[--i]);
    free(sum);
}
