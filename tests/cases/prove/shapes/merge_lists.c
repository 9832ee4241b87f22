// Two lists are merged behind a node on the stack.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int key; struct node *next; };
static struct node *read_list(void) {
    struct node *head = NULL, *n;
    for (int c; (c = getchar()) > '\n' && (n = malloc(sizeof *n)); head = n) *n = (struct node){c, head};
    return head;
}
int main(void) {
    struct node *a = read_list(), *b = read_list(), start, *last = &start;
    while (a && (BAD || b)) {
        if (a->key < b->key) last->next = a, a = a->next; //~ null-dereference
        else last->next = b, b = b->next;
        last = last->next;
    }
    last->next = a ? a : b;
    for (a = start.next; a; a = b) b = a->next, free(a);
}
