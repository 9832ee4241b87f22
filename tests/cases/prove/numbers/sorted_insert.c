// memmove makes room, and closes a gap.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    int items[300];
    size_t count = 0;
    for (int c; (c = getchar()) != EOF;) {
        size_t at = 0;
        while (at < count && items[at] < c) at++;
        if (at < count && items[at] == c) {
            memmove(items + at, items + at + 1, (count - at - 1) * sizeof *items);
            count--;
        } else if (count < 300 + BAD) {
            memmove(items + at + 1, items + at, (count - at) * sizeof *items); //~ out-of-bounds
            items[at] = c;
            count++;
        }
    }
}
