// Both calls overrun the block in the library's own `memset`. Only the first keeps the contract.
//@ modes: cc run light
//@ unit: PAINT gcc shared -fno-builtin -fno-optimize-sibling-calls
//@ contracts: paint(row: writes n, n: size, slip: int)
#include <stdlib.h>
#include <string.h>

#ifdef PAINT
void paint(char *row, size_t n, int slip) {
    memset(row, 'x', n + slip); //~ out-of-bounds blame=library block.size=24: `memset` writes 25 bytes
}
#else
void paint(char *row, size_t n, int slip);

int main(void) {
    char *right = malloc(24), *wrong = malloc(BAD ? 39 : 40);
    paint(right, 24, BAD);
    paint(wrong, 40, 0); //~ out-of-bounds blame=caller block.size=39: `paint` writes 40 bytes
    free(right), free(wrong);
}
#endif
