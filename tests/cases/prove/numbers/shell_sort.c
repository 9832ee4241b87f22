// Gaps that shrink.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned char v[999];
    int n = fread(v, 1, sizeof v, stdin);
    for (int gap = n / 2; gap > 0; gap /= 2)
        for (int i = gap; i < n; i++) {
            int kept = v[i], j = i;
            for (; j >= (BAD ? 1 : gap) && v[j - gap] > kept; j -= gap) v[j] = v[j - gap]; //~ out-of-bounds
            v[j] = kept;
        }
}
