// Duff's device.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
static void copy(char *to, const char *from, int count) {
    int rounds = (count + 3) / 4;
    switch (count % 4) {
    case 0: do { *to++ = *from++; //~ out-of-bounds
    case 3: *to++ = *from++;
    case 2: *to++ = *from++;
    case 1: *to++ = *from++;
            } while (--rounds > 0);
    }
}
int main(void) {
    char from[500], to[500];
    int count = fread(from, 1, sizeof from, stdin);
    if (count > 0 || BAD) copy(to + 500 - count, from, count);
}
