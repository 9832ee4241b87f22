// A queue of vertices, whose edges were checked on the way in.
//@ modes: prove
#include <stdio.h>
struct edge { int from, to; };
int main(void) {
    struct edge edges[100];
    int count = 0, n = getchar(), queue[64], head = 0, tail = 0;
    char seen[64] = {0};
    if (n < 1 || n > 64) return 1;
    for (int a, b; count < 100 && (a = getchar()) != EOF && (b = getchar()) != EOF;)
        if (a < n && (BAD || b < n)) edges[count++] = (struct edge){a, b};
    queue[tail++] = 0;
    while (head < tail) {
        int v = queue[head++];
        for (int e = 0; e < count; e++)
            if (edges[e].from == v && !seen[edges[e].to] && tail < 64) { //~ out-of-bounds
                seen[edges[e].to] = 1;
                queue[tail++] = edges[e].to;
            }
    }
}
