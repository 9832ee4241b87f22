// A copy from earlier output, as in LZ77.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned char out[4096];
    size_t n = 0;
    for (int c; (c = getchar()) != EOF && n < sizeof out;) {
        if (c < 128) { out[n++] = c; continue; }
        size_t distance = (unsigned char)getchar() + 1u, length = c - 127;
        if (distance > n + BAD || length > sizeof out - n) return 1;
        for (; length; length--, n++) out[n] = out[n - distance]; //~ out-of-bounds
    }
    fwrite(out, 1, n, stdout);
}
