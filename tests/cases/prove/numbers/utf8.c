// A lead byte says how many more to read.
//@ modes: prove
#include <stdio.h>
static long decode(const unsigned char *p, const unsigned char *end) {
    long sum = 0;
    while (p < end) {
        int more = *p < 0x80 ? 0 : *p < 0xe0 ? 1 : *p < 0xf0 ? 2 : 3;
        if (end - p < more + !BAD) return -1;
        long code = *p++;
        while (more--) code = code << 6 | (*p++ & 63); //~ out-of-bounds
        sum ^= code;
    }
    return sum;
}
int main(void) {
    unsigned char text[512];
    size_t n = fread(text, 1, sizeof text, stdin);
    return decode(text, text + n) > 0;
}
