// From a member back to the struct around it.
//@ modes: prove
#include <assert.h>
#include <stddef.h>
#include <stdio.h>
struct link { int mark; };
struct item { long id; struct link link; };
static long id_of(struct link *l) {
    return ((struct item *)((char *)l - offsetof(struct item, link)))->id; //~ out-of-bounds
}
int main(void) {
    struct item item = {7, {0}};
    struct link alone = {0};
    assert(item.id == 7);
    return id_of(BAD && getchar() == 'a' ? &alone : &item.link);
}
