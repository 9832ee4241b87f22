// A visited flag and an order, through a graph.
//@ modes: prove
#include <stdbool.h>
#include <stdio.h>
static bool edge[20][20], seen[20];
static int path[20];
static void visit(int v, int n, int depth) {
    if (depth >= n + BAD) return;
    seen[v] = true, path[depth] = v; //~ out-of-bounds
    for (int w = 0; w < n; w++)
        if (edge[v][w]) visit(w, n, depth + 1);
}
int main(void) {
    int n = getchar();
    if (n < 1 || n > 20) return 1;
    for (int a; (a = getchar()) != EOF;) edge[a % n][a / 20 % n] = true;
    visit(0, n, 0);
}
