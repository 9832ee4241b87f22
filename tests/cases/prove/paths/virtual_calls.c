// A table of functions goes with each kind of object.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct shape { const struct kind *kind; };
struct kind { int (*area)(const struct shape *); };
struct square { struct shape base; int side; };
struct box { struct shape base; int width, height, depth; };
static int square_area(const struct shape *s) { return ((const struct square *)s)->side; }
static int box_area(const struct shape *s) { return ((const struct box *)s)->depth; } //~ out-of-bounds
static const struct kind squares = {square_area}, boxes = {box_area};
static struct shape *make(int c) {
    struct shape *s = calloc(1, c & 1 ? sizeof(struct box) : sizeof(struct square));
    if (s) s->kind = c & 1 || BAD ? &boxes : &squares;
    return s;
}
int main(void) {
    struct shape *s = make(getchar());
    if (s) printf("%d\n", s->kind->area(s));
    free(s);
}
