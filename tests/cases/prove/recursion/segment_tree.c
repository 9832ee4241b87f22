// A node's children are at twice its index.
//@ modes: prove
#include <stdio.h>
static int tree[2048];
static int total(int node, int count) {
    if (node >= count) return tree[node];
    return tree[node] = total(2 * node, count) ^ total(2 * node + 1, count); 
}
static int top(int node) { return tree[node]; } //~ out-of-bounds
int main(void) {
    int count = (unsigned char)getchar() * 4 + 4;
    return total(1, count) + top(2 * count - !BAD);
}
