// strtok's pieces are strings inside the line.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char line[200], *words[10];
    int count = 0;
    if (!fgets(line, sizeof line, stdin)) return 1;
    for (char *word = strtok(line, " \n"); word && count < 10 + BAD; word = strtok(NULL, " \n"))
        words[count++] = word; //~ out-of-bounds
    for (int i = 0; i < count; i++) puts(words[i]);
}
