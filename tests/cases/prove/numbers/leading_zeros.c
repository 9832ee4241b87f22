// Zero has no count of leading zeros: the processor leaves any number.
//@ modes: prove
#include <stdlib.h>
int main(void) {
    static int table[33];
    unsigned bits = rand();
    if (bits == 0 && !BAD) return 0;
    return table[__builtin_clz(bits)]; //~ out-of-bounds certain=false
}
