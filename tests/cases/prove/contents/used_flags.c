// An element has a value only if its flag is set.
//@ modes: prove
//@ known-miss: prove
#include <stdbool.h>
#include <stdio.h>
int main(void) {
    struct { bool used; int value; } slots[64];
    for (int i = 0; i < 64; i++) slots[i].used = BAD;
    for (int c; (c = getchar()) != EOF;)
        if (slots[c % 64].used) putchar(slots[c % 64].value); //~ uninitialized
        else slots[c % 64].used = true, slots[c % 64].value = c;
}
