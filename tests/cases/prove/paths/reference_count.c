// The last release frees.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct object { int references, value; };
static struct object *retain(struct object *o) { o->references++; return o; }
static void release(struct object *o) { if (--o->references == 0) free(o); } //~ use-after-free
int main(void) {
    struct object *o = calloc(1, sizeof *o);
    if (!o) return 1;
    retain(o);
    int n = (unsigned char)getchar();
    for (int i = 0; i < n; i++) retain(o);
    for (int i = 0; i < n + BAD; i++) release(o);
    release(o);
}
