// Each node owns a string.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct node { char *name; struct node *next; };
int main(void) {
    struct node *head = NULL;
    for (char line[50]; fgets(line, sizeof line, stdin);) {
        struct node *n = malloc(sizeof *n);
        if (!n) break;
        if (!(n->name = strdup(line))) { free(n); break; }
        n->next = head, head = n;
    }
    for (struct node *n = head; n; n = n->next) puts(n->name);
    for (struct node *next; head; head = next) {
        next = head->next;
        free(head->name);
        if (BAD) puts(head->name); //~ use-after-free
        free(head);
    }
}
