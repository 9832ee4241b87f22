// A list with links both ways is built, walked back and freed.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { struct node *previous, *next; int value; };
int main(void) {
    struct node *head = NULL, *tail = NULL;
    for (int c; (c = getchar()) != EOF;) {
        struct node *n = malloc(sizeof *n);
        if (!n) break;
        n->value = c, n->next = NULL, n->previous = tail;
        if (tail) tail->next = n;
        else head = n;
        tail = n;
    }
    for (struct node *n = tail; n; n = n->previous) putchar(n->value);
    while (head) {
        struct node *n = head;
        head = n->next;
        if (BAD || head) head->previous = NULL; //~ null-dereference
        free(n);
    }
}
