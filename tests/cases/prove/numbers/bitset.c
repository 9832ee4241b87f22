// A bit's word is its index shifted down.
//@ modes: prove
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t bits = (unsigned char)getchar() * 37u + 1;
    uint64_t *words = calloc((bits + (BAD ? 0 : 63)) / 64, sizeof *words);
    if (!words) return 1;
    for (size_t i = 0; i < bits; i += 3) words[i >> 6] |= 1ull << (i & 63); //~ out-of-bounds
    free(words);
}
