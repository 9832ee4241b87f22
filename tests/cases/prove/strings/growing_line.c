// A line of any length, in a block that doubles.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
static char *read_line(void) {
    size_t n = 0, room = 16;
    char *line = malloc(room);
    if (!line) return NULL;
    for (int c; (c = getchar()) != EOF && c != '\n';) {
        if (n + !BAD >= room) {
            char *more = room < 1 << 20 ? realloc(line, room *= 2) : NULL;
            if (!more) { free(line); return NULL; }
            line = more;
        }
        line[n++] = c;
    }
    line[n] = 0; //~ out-of-bounds
    return line;
}
int main(void) {
    char *line = read_line();
    if (line) puts(line);
    free(line);
}
