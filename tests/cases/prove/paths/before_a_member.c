// A struct is reached from its array member, but an index may not leave that.
//@ modes: prove
#include <stddef.h>
struct record { int before; int items[8]; long after; };
static long sum_of(int *items) {
    struct record *whole = (struct record *)((char *)items - offsetof(struct record, items));
    return whole->before + whole->after;
}
int main(void) {
    struct record record = {0};
    int *items = record.items;
    for (long i = BAD ? -1 : 1; i < 8; i += 2) items[i] = 1; //~ out-of-bounds: an array member
    return sum_of(items);
}
