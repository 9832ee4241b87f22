// A circular list with a sentinel on the stack.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { struct node *next, *previous; int value; };
int main(void) {
    struct node ring = {&ring, &ring, 0};
    for (int c; (c = getchar()) != EOF;) {
        struct node *n = c == '-' ? ring.next : malloc(sizeof *n);
        if (!n) break;
        if (c != '-') *n = (struct node){&ring, ring.previous, c}, ring.previous->next = n, ring.previous = n;
        else if (BAD || n != &ring) n->previous->next = n->next, n->next->previous = n->previous, free(n); //~ invalid-free
    }
    for (struct node *n = ring.next, *next; n != &ring; n = next) next = n->next, free(n);
}
