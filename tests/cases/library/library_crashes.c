// The call is right, and the library follows a null pointer of its own.
//@ modes: cc run light
//@ unit: PAINT gcc shared
//@ contracts: paint(row: writes n, n: size)
#include <stddef.h>

#ifdef PAINT
static char black, *volatile colour = BAD ? NULL : &black;

void paint(char *row, size_t n) {
    row[n - 1] = *colour; //~ null-dereference blame=library
}
#else
void paint(char *row, size_t n);

int main(void) {
    char row[8];
    paint(row, sizeof row);
    return row[7];
}
#endif
