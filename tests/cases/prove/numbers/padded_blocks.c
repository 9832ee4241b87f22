// A length is rounded up to whole blocks.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    size_t n = (unsigned char)getchar() * 31u, padded = (n / 16 + !BAD) * 16;
    unsigned char *data = malloc(padded);
    if (!data) return 1;
    memset(data, 1, n); //~ out-of-bounds
    memset(data + n, 16 - n % 16, 16 - n % 16);
    for (size_t block = 0; block < padded; block += 16)
        for (int i = 0; i < 16; i++) putchar(data[block + i]);
    free(data);
}
