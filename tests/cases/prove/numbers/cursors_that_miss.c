// Two cursors pass each other, and leave an array member at both ends.
//@ modes: prove
int main(void) {
    struct { int before; short items[7 + BAD]; long after; } s = {0};
    for (short *p = s.items, *q = s.items + 6 + BAD; p != q; p++, q--) *p = *q; //~ out-of-bounds
}
