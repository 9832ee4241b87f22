// That many small blocks are live at once, in one list. A fifth are replaced, and all are still held at exit.
#include "load.h"

static struct node {
    struct node *next;
    size_t value;
} *volatile list;

static struct node *new_node(struct node *next, size_t value) {
    struct node *node = malloc(sizeof *node);
    REQUIRE(node);
    *node = (struct node){next, value};
    return node;
}

int main(int argc, char **argv) {
    size_t count = size_of_job(argc, argv), sum = 0;
    for (size_t i = 0; i < count; i++)
        list = new_node(list, i);
    for (struct node *node = list; node->next; node = node->next) {
        struct node *old = node->next;
        sum += old->value;
        if (old->value % 5 == 0) {
            node->next = new_node(old->next, old->value);
            free(old);
        }
    }
    printf("%zu\n", sum);
}
