// Children are indices below the count.
//@ modes: prove
#include <stdio.h>
struct node { int key, left, right; };
int main(void) {
    static struct node nodes[100];
    int count = 0;
    for (int c; count < 100 && (c = getchar()) != EOF; count++) {
        nodes[count] = (struct node){c, -1, -1};
        for (int at = 0; at != count;) {
            int *child = c < nodes[at].key ? &nodes[at].left : &nodes[at].right; //~ out-of-bounds
            if (*child < 0 && !BAD) *child = count;
            at = *child;
        }
    }
}
