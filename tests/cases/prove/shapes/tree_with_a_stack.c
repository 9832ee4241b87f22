// A tree is walked and freed with a stack of its own.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
struct tree { int key; struct tree *child[2]; };
int main(void) {
    struct tree *root = NULL, *stack[300];
    int depth = 0;
    for (int c, count = 0; count < 200 && (c = getchar()) != EOF; count++) {
        struct tree **link = &root;
        while (*link) link = &(*link)->child[c > (*link)->key];
        if ((*link = calloc(1, sizeof **link))) (*link)->key = c;
    }
    for (struct tree *at = root; at || depth > 0;) {
        if (at && depth == 300) return 1;
        if (at) { stack[depth++] = at; at = at->child[0]; continue; }
        at = stack[--depth];
        putchar(at->key);
        at = BAD ? at->child[1]->child[0] : at->child[1]; //~ wild-access
    }
}
