// Blocks of a fixed size are summed by an unrolled loop, and then the rest.
//@ modes: prove
#include <stdio.h>
unsigned checksum(const unsigned char *bytes, size_t length) {
    unsigned sum = 0;
    while (length >= 64) {
        length -= 64;
        unsigned rounds = 16 + BAD;
        do {
            sum += bytes[0] + bytes[1] + bytes[2] + bytes[3]; //~ out-of-bounds
            bytes += 4;
        } while (--rounds);
    }
    while (length--) sum += *bytes++;
    return sum;
}
int main(void) {
    unsigned char data[640];
    return checksum(data, fread(data, 1, sizeof data, stdin)) & 1;
}
