// A node has children only if its tag says so.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct expr { int op; struct expr *left, *right; };
static void destroy(struct expr *e) {
    if (e) destroy(e->left), destroy(e->right), free(e);
}
static struct expr *parse(int depth) {
    struct expr *e = calloc(1, sizeof *e);
    if (!e) return NULL;
    e->op = getchar();
    if (e->op == '+' && depth < 20 && (!(e->left = parse(depth + 1)) || !(e->right = parse(depth + 1)))) {
        destroy(e);
        if (!BAD) return NULL;
    }
    return e;
}
static int count(const struct expr *e) { return e ? 1 + count(e->left) + count(e->right) : 0; } //~? use-after-free
int main(void) {
    struct expr *e = parse(0);
    printf("%d\n", count(e));
    destroy(e);
}
