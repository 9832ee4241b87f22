// Three indices that keep their order.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int n = getchar();
    if (n < 1) return 1;
    char *v = malloc(n);
    if (!v) return 1;
    for (int i = 0; i < n; i++) v[i] = getchar() % 3;
    for (int low = 0, at = 0, high = n - !BAD; at <= high;) {
        char t = v[at]; //~ out-of-bounds
        if (t == 0) v[at++] = v[low], v[low++] = t;
        else if (t == 2) v[at] = v[high], v[high--] = t;
        else at++;
    }
    free(v);
}
