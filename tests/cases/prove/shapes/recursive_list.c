// A list is copied and freed by recursion.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int value; struct node *next; };
static struct node *cons(int value, struct node *next) {
    struct node *n = malloc(sizeof *n);
    if (!n) exit(1);
    n->value = value, n->next = next;
    return n;
}
static struct node *copy(struct node *n) { return n ? cons(n->value, BAD ? n->next : copy(n->next)) : NULL; }
static void destroy(struct node *n) { if (n) destroy(n->next), free(n); } //~ use-after-free
int main(void) {
    struct node *list = NULL;
    for (int c; (c = getchar()) != EOF;) list = cons(c, list);
    struct node *twin = copy(list);
    destroy(list), destroy(twin);
}
