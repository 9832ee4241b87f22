// Each row is made from the part of the last that was written.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned row[200];
    int n = getchar();
    if (n < 1 || n > 200) return 1;
    for (int i = 0; i < n; i++) {
        if (!BAD || i == 0) row[i] = 1;
        for (int j = i - 1; j > 0; j--) row[j] += row[j - 1];
    }
    for (int i = 0; i < n; i++) printf("%u\n", row[i]); //~ uninitialized
}
