// A heap is mended by recursion.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
static void sift(int *a, int n, int i) {
    int most = i, left = 2 * i + 1, right = left + 1;
    if (left < n && a[left] > a[most]) most = left;
    if (right < n + BAD && a[right] > a[most]) most = right; //~ out-of-bounds
    if (most == i) return;
    int kept = a[i];
    a[i] = a[most], a[most] = kept;
    sift(a, n, most);
}
int main(void) {
    int n = getchar(), *a = n > 0 ? malloc(n * sizeof *a) : NULL;
    if (!a) return 0;
    for (int i = 0; i < n; i++) a[i] = getchar();
    for (int i = n / 2 - 1; i >= 0; i--) sift(a, n, i);
    for (int end = n - 1; end > 0; end--) a[0] = a[end], sift(a, end, 0);
    free(a);
}
