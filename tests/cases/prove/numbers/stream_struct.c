// A cursor and what is left after it are members of a struct.
//@ modes: prove
#include <stdio.h>
struct stream { const unsigned char *next; unsigned left; unsigned long bits; int count; };
int take(struct stream *s, int wanted) {
    while (s->count < wanted) {
        if (s->left == 0 && !BAD) return -1;
        s->bits = s->bits << 8 | *s->next; //~ out-of-bounds
        s->next++, s->left--, s->count += 8;
    }
    s->count -= wanted;
    return s->bits >> s->count & 0xff;
}
int main(void) {
    unsigned char data[700];
    struct stream s = {data, fread(data, 1, sizeof data, stdin), 0, 0};
    while (take(&s, 5) > 0 && take(&s, 11) >= 0) {}
}
