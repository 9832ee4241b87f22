// Runs that double in width.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <string.h>
static size_t least(size_t a, size_t b) { return a < b ? a : b; }
int main(void) {
    unsigned char a[500], b[500] = {0};
    size_t n = fread(a, 1, sizeof a, stdin);
    for (size_t width = 1; width < n; width *= 2) {
        for (size_t low = 0; low < n; low += 2 * width) {
            size_t middle = least(low + width, n), high = BAD ? low + 2 * width : least(low + 2 * width, n);
            for (size_t i = low, j = middle, k = low; k < high; k++)
                b[k] = i < middle && (j >= high || a[i] <= a[j]) ? a[i++] : a[j++]; //~ out-of-bounds
        }
        memcpy(a, b, n);
    }
}
