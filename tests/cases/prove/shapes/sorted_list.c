// Each node is put in its place in a list, after a dummy on the stack.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int key; struct node *next; };
int main(void) {
    struct node dummy = {0, NULL};
    for (int c; (c = getchar()) != EOF;) {
        struct node *fresh = malloc(sizeof *fresh), *at = &dummy;
        if (!fresh) break;
        while ((BAD || at->next) && at->next->key < c) at = at->next; //~ null-dereference
        *fresh = (struct node){c, at->next};
        at->next = fresh;
    }
    for (struct node *next; dummy.next; dummy.next = next) next = dummy.next->next, free(dummy.next);
}
