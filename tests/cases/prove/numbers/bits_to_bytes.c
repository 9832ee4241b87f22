// Bits are packed into as few bytes as hold them.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    char text[900];
    size_t n = fread(text, 1, sizeof text, stdin);
    unsigned char *packed = calloc((n + 7 - BAD) / 8, 1);
    if (!packed) return 1;
    for (size_t i = 0; i < n; i++) packed[i >> 3] |= (text[i] & 1) << (i & 7); //~ out-of-bounds
    free(packed);
}
