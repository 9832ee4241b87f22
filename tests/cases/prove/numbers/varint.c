// Seven bits a byte, out and in again.
//@ modes: prove
#include <stdint.h>
#include <stdio.h>
int main(void) {
    uint32_t value = 0;
    for (int shift = 0, c; shift < 32 && (c = getchar()) != EOF; shift += 7) value |= (uint32_t)(c & 127) << shift;
    unsigned char out[BAD ? 4 : 5];
    size_t n = 0;
    for (; value >= 128; value >>= 7) out[n++] = value | 128;
    out[n++] = value; //~ out-of-bounds
    fwrite(out, 1, n, stdout);
}
