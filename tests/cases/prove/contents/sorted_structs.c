// qsort calls back with elements of the array.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct entry { int key; short at; };
static int by_key(const void *a, const void *b) {
    return ((const struct entry *)a)->key - ((const struct entry *)b)[BAD].key; //~ out-of-bounds
}
int main(void) {
    struct entry entries[60];
    char marks[60] = {0};
    int n = 0;
    for (int c; n < 60 && (c = getchar()) != EOF; n++) entries[n].key = c, entries[n].at = n;
    qsort(entries, n, sizeof *entries, by_key);
    for (int i = 0; i < n; i++) marks[entries[i].at] = 1;
}
