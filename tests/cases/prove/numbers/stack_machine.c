// A stack whose depth is checked before each operation.
//@ modes: prove
#include <stdio.h>
struct stack { int depth; int items[40]; };
static int push(struct stack *s, int v) {
    if (s->depth == 40) return 0;
    s->items[s->depth++] = v;
    return 1;
}
static int pop(struct stack *s) {
    return s->items[--s->depth]; //~ out-of-bounds
}
int main(void) {
    struct stack s;
    s.depth = 0;
    for (int c; (c = getchar()) != EOF;) {
        if (c == '+') {
            if (s.depth < (BAD ? 1 : 2)) return 1;
            int a = pop(&s), b = pop(&s);
            push(&s, (a + b) & 255);
        } else if (!push(&s, c)) return 1;
    }
    return s.depth > 0 && s.items[s.depth - 1] > 3;
}
