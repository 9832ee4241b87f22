// A list with a pointer to its last node.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { int value; struct node *next; };
struct queue { struct node *head, *tail; };
static void put(struct queue *q, int value) {
    struct node *n = malloc(sizeof *n);
    if (!n) return;
    n->value = value, n->next = NULL;
    if (q->tail) q->tail->next = n; //~ use-after-free
    else q->head = n;
    q->tail = n;
}
static int get(struct queue *q) {
    struct node *n = q->head;
    int value = n->value;
    if (!(q->head = n->next) && !BAD) q->tail = NULL;
    free(n);
    return value;
}
int main(void) {
    struct queue q = {NULL, NULL};
    for (int c; (c = getchar()) != EOF;)
        if (c != '-') put(&q, c);
        else if (q.head) putchar(get(&q));
    while (q.head) get(&q);
}
