// Each edge holds the index of the next, or -1.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
int main(void) {
    int head[200], next[1000], to[1000], edges = 0, sum = 0;
    for (int i = 0; i < 200 - BAD; i++) head[i] = -1;
    for (int a, b; edges < 1000 && (a = getchar()) != EOF && (b = getchar()) != EOF;) {
        to[edges] = b % 200, next[edges] = head[a % 200], head[a % 200] = edges++;
    }
    for (int v = 0; v < 200; v++)
        for (int e = head[v]; e != -1; e = next[e]) sum ^= to[e]; //~ uninitialized
    return sum & 1;
}
