// Sorted insertion and filtering, through pointers to links.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int key; struct node *next; };
int main(void) {
    struct node *head = NULL, **link;
    for (int c; (c = getchar()) != EOF;) {
        for (link = &head; *link && (*link)->key < c;) link = &(*link)->next;
        struct node *n = malloc(sizeof *n);
        if (!n) break;
        n->key = c, n->next = *link, *link = n;
    }
    for (link = &head; *link;) { //~ use-after-free
        struct node *n = *link;
        int is_odd = n->key & 1;
        if (is_odd) *link = n->next, free(n);
        if (BAD || !is_odd) link = &n->next;
    }
    for (struct node *next; head; head = next) next = head->next, free(head);
}
