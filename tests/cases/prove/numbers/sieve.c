// Multiples from a square upwards.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar() * 200u + 2;
    char *composite = calloc(n + !BAD, 1);
    if (!composite) return 1;
    for (size_t i = 2; i * i <= n; i++)
        if (!composite[i])
            for (size_t j = i * i; j <= n; j += i) composite[j] = 1; //~ out-of-bounds
    free(composite);
}
