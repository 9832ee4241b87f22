// Parents are indices into their own array.
//@ modes: prove
#include <stdio.h>
static int parent[300];
static int find(int x) {
    while (parent[x] != x) x = parent[x] = parent[parent[x]]; //~ out-of-bounds
    return x;
}
int main(void) {
    for (int i = 0; i < 300; i++) parent[i] = i + BAD;
    for (int a, b; (a = getchar()) != EOF && (b = getchar()) != EOF;) parent[find(a)] = find(b);
}
