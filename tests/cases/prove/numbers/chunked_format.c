// A length-prefixed chunk, padded to four bytes, is skipped.
//@ modes: prove
#include <stdint.h>
#include <stdio.h>
int main(void) {
    unsigned char data[4096];
    size_t size = fread(data, 1, sizeof data, stdin), at = 0;
    unsigned sum = 0;
    while (size - at >= 4) {
        uint32_t length = data[at + 2] << 8 | data[at + 3]; //~ out-of-bounds
        size_t padded = (length + 3) & ~(size_t)3;
        at += 4;
        if ((BAD ? length : padded) > size - at) break;
        for (uint32_t i = 0; i < length; i++) sum += data[at + i];
        at += padded;
    }
    return sum & 1;
}
