// strtol moves a pointer along a string.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char line[120], *end;
    int counts[100] = {0};
    if (!fgets(line, sizeof line, stdin)) return 1;
    for (char *p = line;; p = end) {
        long v = strtol(p, &end, 10);
        if (end == p) break;
        if (v >= 0 && v < 100 + BAD) counts[v]++; //~ out-of-bounds
    }
}
