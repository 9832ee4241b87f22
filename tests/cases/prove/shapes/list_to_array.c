// A list is counted, and copied into an array of that size.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int value; struct node *next; };
int main(void) {
    struct node *head = NULL, *n;
    for (int c; (c = getchar()) != EOF && (n = malloc(sizeof *n)); head = n) *n = (struct node){c, head};
    size_t count = 0, i = 0;
    for (n = head; n && (!BAD || n->next); n = n->next) count++;
    int *values = malloc(count * sizeof *values);
    for (n = head; values && n; n = n->next) values[i++] = n->value; //~ out-of-bounds
    free(values);
    for (; head; head = n) n = head->next, free(head);
}
