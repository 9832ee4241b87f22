// The index of the nearest unvisited vertex, or -1.
//@ modes: prove
#include <stdbool.h>
#include <stdio.h>
int main(void) {
    int n = getchar(), distance[256];
    bool done[256] = {0};
    for (int i = 0; i < n; i++) distance[i] = getchar();
    for (int round = 0; round < n; round++) {
        int best = -1;
        for (int i = 0; i < n; i++)
            if (!done[i] && distance[i] >= 0 && (best < 0 || distance[i] < distance[best])) best = i;
        if (best < 0 && !BAD) break;
        done[best] = true; //~ out-of-bounds
    }
}
