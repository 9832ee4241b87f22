// Lines are copied into an array, printed and freed.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char *lines[50], line[80];
    int count = 0;
    while (count < 50 && fgets(line, sizeof line, stdin)) {
        char *copy = strdup(line);
        if (!copy) break;
        lines[count++] = copy;
    }
    if (BAD && count > 1) free(lines[0]);
    for (int i = 0; i < count; i++) {
        puts(lines[i]); //~ use-after-free
        free(lines[i]);
    }
}
