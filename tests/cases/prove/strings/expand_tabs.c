// A string grows by a known factor at most.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char line[200];
    if (!fgets(line, sizeof line, stdin)) return 0;
    char *wide = malloc(strlen(line) * (BAD ? 3 : 4) + 1);
    if (!wide) return 1;
    size_t used = 0;
    for (const char *p = line; *p; p++) {
        if (*p != '\t') wide[used++] = *p;
        else do wide[used++] = ' '; while (used % 4); //~ out-of-bounds
    }
    wide[used] = 0;
    puts(wide);
    free(wide);
}
