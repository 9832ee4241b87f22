// Halves are sorted through a scratch block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static void sort(int *v, int *scratch, size_t n) {
    if (n < 2) return;
    size_t half = n / 2, i = 0, j = half, k = 0;
    sort(v, scratch, half);
    sort(v + half, scratch, n - half);
    while (i < half && j < n) scratch[k++] = v[i] < v[j] ? v[i++] : v[j++];
    while (i < half) scratch[k++] = v[i++];
    while (j < n + BAD) scratch[k++] = v[j++]; //~ out-of-bounds
    memcpy(v, scratch, n * sizeof *v);
}
int main(void) {
    size_t n = (unsigned char)getchar() + 1u;
    int *v = calloc(n, sizeof *v), *scratch = malloc(n * sizeof *scratch);
    if (v && scratch) sort(v, scratch, n);
    free(v), free(scratch);
}
