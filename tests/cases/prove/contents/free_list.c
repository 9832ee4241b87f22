// Free slots are chained by index.
//@ modes: prove
#include <stdio.h>
struct pool { int first; struct { int next, value; } slots[32]; };
int main(void) {
    struct pool pool;
    for (int i = 0; i < 32; i++) pool.slots[i].next = i < 31 + BAD ? i + 1 : -1;
    pool.first = 0;
    for (int c; (c = getchar()) != EOF && pool.first >= 0;) {
        int at = pool.first;
        pool.first = pool.slots[at].next; //~ out-of-bounds
        pool.slots[at].value = c;
        if (c == 0) pool.slots[at].next = pool.first, pool.first = at;
    }
}
