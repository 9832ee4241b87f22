// A pointer keeps its block through phis and selects, whichever way it walks.
#include <stdio.h>
#include <stdlib.h>
int main(int one, char **words) {
    int n = 100 * one, sum = 0;
    int *small = calloc(n, sizeof *small), *large = calloc(2 * n, sizeof *large);
    for (int *at = small + n - 1; at >= small - BAD; at--)
        sum += *(volatile int *)at; //~ out-of-bounds
    for (int round = 0; round < 2; round++)
        for (int *at = round ? small + 1 : large + 2, i = 1; i < n + BAD; i++)
            *(volatile int *)at++ = i; //~ out-of-bounds block.size=400
    printf("%d\n", sum);
    free(small), free(large);
}
