// One pointer moves twice as fast as another.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { struct node *next; };
int main(void) {
    struct node *head = NULL;
    for (struct node *n; getchar() != EOF && (n = malloc(sizeof *n)); head = n) n->next = head;
    struct node *slow = head, *fast = head;
    while (fast && (BAD || fast->next)) fast = fast->next->next, slow = slow->next ? slow->next : slow; //~ null-dereference
    for (struct node *next; head; head = next) next = head->next, free(head);
}
