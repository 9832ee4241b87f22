// A write to a ring is split in two copies.
//@ modes: prove
#include <stdio.h>
#include <string.h>
struct ring { unsigned char data[1000]; size_t head; };
static void put(struct ring *r, const unsigned char *from, size_t n) {
    size_t first = sizeof r->data - r->head + BAD;
    if (first > n) first = n;
    memcpy(r->data + r->head, from, first); //~ out-of-bounds
    memcpy(r->data, from + first, n - first);
    r->head = (r->head + n) % sizeof r->data;
}
int main(void) {
    struct ring r = {{0}, 0};
    unsigned char piece[300];
    for (size_t n; (n = fread(piece, 1, sizeof piece, stdin)) > 0;) put(&r, piece, n);
}
