// Head and count, wrapped by a subtraction.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct queue { int *slots; unsigned capacity, head, count; };
static void put(struct queue *q, int v) {
    if (q->count == q->capacity) return;
    unsigned at = q->head + q->count++;
    if (at >= q->capacity + BAD) at -= q->capacity;
    q->slots[at] = v; //~ out-of-bounds
}
static int get(struct queue *q) {
    if (!q->count) return 0;
    int v = q->slots[q->head];
    if (++q->head == q->capacity) q->head = 0;
    q->count--;
    return v;
}
int main(void) {
    struct queue q = {.capacity = (unsigned char)getchar() + 1u};
    if (!(q.slots = calloc(q.capacity, sizeof *q.slots))) return 1;
    for (int c; (c = getchar()) != EOF;) c & 1 ? put(&q, c) : (void)putchar(get(&q));
    free(q.slots);
}
