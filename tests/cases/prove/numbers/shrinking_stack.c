// A stack doubles when it is full, and halves when it is a quarter full.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t count = 0, room = 4;
    int *items = malloc(room * sizeof *items), sum = 0;
    if (!items) return 1;
    for (int c; (c = getchar()) != EOF;) {
        size_t wanted = count == room ? room * 2 : room > 4 && count < room / (BAD ? 1 : 4) ? room / 2 : room;
        if (wanted != room) {
            int *moved = wanted < 1000000 ? realloc(items, wanted * sizeof *items) : NULL;
            if (!moved) break;
            items = moved, room = wanted;
        }
        if (c != '-') items[count++] = c; //~ out-of-bounds
        else if (count > 0) sum ^= items[--count];
    }
    free(items);
    return sum & 1;
}
