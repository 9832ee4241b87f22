// A header and its items in one block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct packet { size_t count; short items[]; };
static struct packet *make(size_t count) {
    struct packet *p = malloc(sizeof *p + count * (BAD ? 1 : sizeof p->items[0]));
    if (p) p->count = count;
    return p;
}
int main(void) {
    struct packet *p = make((unsigned char)getchar() * 10u);
    if (!p) return 1;
    for (size_t i = 0; i < p->count; i++) p->items[i] = i; //~ out-of-bounds
    int sum = 0;
    for (size_t i = p->count; i-- > 0;) sum |= p->items[i];
    free(p);
    return sum > 3;
}
