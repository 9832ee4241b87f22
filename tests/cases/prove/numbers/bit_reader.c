// A position in bits, and a size in bytes.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned char data[200];
    size_t size = fread(data, 1, sizeof data, stdin), at = 0;
    unsigned ones = 0;
    while (at + 3 <= size * 8 + BAD)
        for (int i = 0; i < 3; i++, at++) ones += data[at / 8] >> at % 8 & 1;
    return ones > 9; //~ uninitialized
}
