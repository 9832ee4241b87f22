// A list is reversed in place.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { struct node *next; int value; };
int main(void) {
    struct node *head = NULL, *done = NULL;
    for (struct node *n; getchar() != EOF && (n = malloc(sizeof *n)); head = n) n->next = head, n->value = 1;
    while (head) {
        struct node *next = head->next;
        head->next = done, done = head, head = next;
    }
    if (BAD || done) putchar(done->value); //~ null-dereference
    for (struct node *next; done; done = next) next = done->next, free(done);
}
