// A count says how many nodes a list has.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int value; struct node *next; };
int main(void) {
    struct node *top = NULL, *n;
    size_t count = 0;
    for (int c; (c = getchar()) != EOF && (n = malloc(sizeof *n)); count++) *n = (struct node){c, top}, top = n;
    for (size_t i = 0; i < count + BAD; i++) {
        n = top;
        top = n->next; //~ null-dereference
        free(n);
    }
}
