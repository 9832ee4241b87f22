// A member counts the flexible array.
//@ modes: prove
struct packet { int count; int items[] __attribute__((counted_by(count))); };
int last(struct packet *p) { return p->count > 0 ? p->items[p->count - !BAD] : 0; } //~ out-of-bounds
