// Line ends are cut from a line that may be empty.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char line[300];
    while (fgets(line, sizeof line, stdin)) {
        size_t n = strlen(line);
        while ((BAD || n > 0) && (line[n - 1] == '\n' || line[n - 1] == '\r')) line[--n] = 0; //~ out-of-bounds
        char *copy = malloc(n + 3);
        if (!copy) return 1;
        sprintf(copy, "[%s]", line);
        puts(copy);
        free(copy);
    }
}
