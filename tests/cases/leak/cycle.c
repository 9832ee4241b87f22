// Each block of a doubly linked list is pointed to. The leak is one finding, at the pointer that held the list.
#include <stdlib.h>

struct node { struct node *next, *previous; };
struct node *list;

__attribute__((noinline)) static void push(void) {
    struct node *node = calloc(1, sizeof *node); //~ leak leak.class=cycle leak.indirect_blocks=4
    node->next = list;
    if (list) list->previous = node;
    list = node;
}

int main(void) {
    for (int i = 0; i < 5; i++) push();
    if (BAD) list = NULL; //~ lost
}
