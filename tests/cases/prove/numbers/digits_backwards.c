// Ten digits are enough for 32 bits, since each round divides by ten.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned value;
    if (fread(&value, sizeof value, 1, stdin) != 1) return 1;
    char text[BAD ? 10 : 11], *p = text + sizeof text;
    *--p = 0;
    do *--p = '0' + value % 10; //~ out-of-bounds
    while (value /= 10);
    puts(p);
}
