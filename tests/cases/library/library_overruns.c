// The call is right, but a library that was not rebuilt writes one byte too many.
//@ modes: cc run light
//@ unit: PAINT gcc shared
//@ contracts: paint(row: writes n, n: size)
#include <stdlib.h>

#ifdef PAINT
void paint(volatile char *row, size_t n) {
    for (size_t i = 0; i < n + BAD; i++)
        row[i] = 'x'; //~[run] out-of-bounds blame=library block.size=24
}
#else
void paint(char *row, size_t n);

int main(void) {
    char *row = malloc(24); //~ allocated
    paint(row, 24); //~[cc light] out-of-bounds blame=library block.size=24: `paint` wrote just past the end
    int first = row[0];
    free(row);
    return first != 'x';
}
#endif
