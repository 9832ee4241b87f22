// The index is the fault, and not where it happens to lead.
//@ options: halt-on-error=yes
#include <stdio.h>

static int table[8] = {1, 2, 3};

int main(int count, char **) {
    int slot;
    if (count > BAD)
        slot = count;
    printf("%d\n", table[slot]); //~ uninitialized block.name=slot: an address depends on
}
