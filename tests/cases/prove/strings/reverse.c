// Reversing keeps the terminator where it is.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char s[90];
    if (!fgets(s, sizeof s, stdin)) return 1;
    size_t n = strlen(s);
    if (!BAD && n == 0) return 0;
    for (size_t i = 0, j = n - 1; i < j; i++, j--) {
        char kept = s[j]; //~ out-of-bounds
        s[j] = s[i], s[i] = kept;
    }
    puts(s);
}
