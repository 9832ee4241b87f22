// What follows the last dot, and what follows a prefix.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char name[70], stem[70];
    if (!fgets(name, sizeof name, stdin)) return 1;
    const char *base = strncmp(name, "file:", 5) == 0 ? name + 5 : name, *dot = strrchr(base, '.');
    if (!dot) return 1;
    memcpy(stem, base, dot - base);
    stem[dot - base] = 0;
    printf("%s %s\n", stem, dot + 1 + BAD); //~ out-of-bounds
}
