// Each level swaps within what is left.
//@ modes: prove
#include <stdio.h>
static void permute(char *s, int at, int n) {
    if (at == n) { fwrite(s, 1, n, stdout); return; }
    for (int i = at; i < n + BAD; i++) {
        char kept = s[i]; //~ out-of-bounds
        s[i] = s[at], s[at] = kept;
        permute(s, at + 1, n);
    }
}
int main(void) {
    char s[9];
    permute(s, 0, fread(s, 1, sizeof s, stdin));
}
