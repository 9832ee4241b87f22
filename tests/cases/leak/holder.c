// The memory that holds the last pointer is freed, cleared or copied over. What is lost with it is counted under it.
//@ snapshot
#include <stdlib.h>
#include <string.h>

struct node { struct node *next; };
struct list { char name[100]; struct node *first; };

static void clear(struct list *list) {
    for (struct node *node; (node = list->first); free(node))
        list->first = node->next;
}

__attribute__((noinline)) void reset(struct list *list) {
    memset(list, 0, sizeof *list); //~ lost
}

__attribute__((noinline)) void assign(struct list *to, const struct list *from) {
    *to = *from; //~ lost
}

int main(void) {
    struct list *list = calloc(1, sizeof *list), empty = {0};
    list->first = calloc(1, 24); //~ leak: 24 bytes in 1 block, lost when the memory that held the last pointer was overwritten
    if (!BAD) clear(list);
    reset(list);

    list->first = calloc(1, 16); //~ leak: 16 bytes
    if (!BAD) clear(list);
    assign(list, &empty);

    list->first = calloc(1, 40); //~ leak: lost when the block that held the last pointer was freed
    list->first->next = calloc(1, 8);
    list->first->next->next = calloc(1, 8);
    if (!BAD) clear(list);
    free(list); //~ lost
}
