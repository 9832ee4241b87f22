// Each entry of a table is below its own index.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
int main(void) {
    char pattern[128];
    int border[128], n = fread(pattern, 1, sizeof pattern, stdin);
    border[0] = BAD ? 200 : 0;
    for (int i = 1, k = 0; i < n; i++) {
        while (k > 0 && pattern[i] != pattern[k]) k = border[k - 1]; //~ out-of-bounds
        if (pattern[i] == pattern[k]) k++;
        border[i] = k;
    }
}
