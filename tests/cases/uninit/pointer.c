// An unwritten pointer is named as such, and not as a wild one.
#include <stdio.h>
#include <stdlib.h>

struct node { int value; struct node *next; };

__attribute__((noinline)) static int sum(const struct node *node) {
    int total = 0;
    for (; node; node = node->next) //~? uninitialized
        total += node->value;
    return total;
}

//@ options: halt-on-error=yes
int main(void) {
    struct node *node = malloc(sizeof *node); //~ allocated
    node->value = 3;
    if (!BAD)
        node->next = NULL;
    printf("%d\n", sum(node));
    free(node);
}
