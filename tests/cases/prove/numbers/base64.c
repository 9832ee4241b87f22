// Four characters for each three bytes, rounded up.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static void encode(char *out, const unsigned char *in, size_t n) {
    size_t o = 0;
    for (size_t i = 0; i < n; i += 3) {
        unsigned v = in[i] << 16 | (i + 1 < n ? in[i + 1] << 8 : 0) | (i + 2 < n ? in[i + 2] : 0);
        out[o++] = digits[v >> 18 & 63];
        out[o++] = digits[v >> 12 & 63]; //~ out-of-bounds
        out[o++] = i + 1 < n ? digits[v >> 6 & 63] : '=';
        out[o++] = i + 2 < n ? digits[v & 63] : '=';
    }
    out[o] = 0;
}
int main(void) {
    unsigned char in[3000];
    size_t n = fread(in, 1, sizeof in, stdin);
    char *out = malloc((n + (BAD ? 0 : 2)) / 3 * 4 + 1);
    if (!out) return 1;
    encode(out, in, n);
    puts(out);
    free(out);
}
