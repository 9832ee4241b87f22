// The check is made again after each call that may free.
//@ modes: cc run
#include <stdio.h>
#include <stdlib.h>
struct node { long value; struct node *next; };
static void (*volatile maybe_free)(void *);
static void keep(void *block) {}
int main(void) {
    maybe_free = BAD ? free : keep;
    volatile struct node *node = malloc(sizeof *node); //~ allocated
    node->value = 1;
    for (int round = 0; round < 2; round++) {
        node->value++; //~ use-after-free
        if (round == 0)
            maybe_free((void *)node); //~ freed
    }
    if (!BAD) free((void *)node);
}
