// Commas become terminators.
//@ modes: prove
#include <stdio.h>
int main(void) {
    char line[200], *fields[8];
    int count = 0;
    if (!fgets(line, sizeof line, stdin)) return 1;
    for (char *p = line; count < 8;) {
        fields[count++] = p;
        while (*p && *p != ',') p++; //~ out-of-bounds
        if (!BAD && !*p) break;
        *p++ = 0;
    }
    for (int i = 0; i < count; i++) puts(fields[i]);
}
