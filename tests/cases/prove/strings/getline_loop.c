// getline owns and grows its buffer.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    char *line = NULL;
    size_t room = 0;
    for (ssize_t n; (n = getline(&line, &room, stdin)) > 0;) {
        if (line[n - 1] == '\n') line[n - 1] = 0;
        puts(line);
    }
    free(line);
    if (BAD) free(line); //~ double-free
}
