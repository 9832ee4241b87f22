// The result of a search is an index, or -1.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
static int search(const int *v, int low, int high, int key) {
    if (low > high) return -1;
    int middle = low + (high - low) / 2;
    if (v[middle] == key) return middle; //~ out-of-bounds
    return v[middle] < key ? search(v, middle + 1, high, key) : search(v, low, middle - 1, key);
}
int main(void) {
    int n = getchar();
    if (n < 1) return 1;
    int *v = calloc(n, sizeof *v);
    if (!v) return 1;
    int at = search(v, 0, n - !BAD, getchar());
    if (at >= 0) v[at] = 1;
    free(v);
}
