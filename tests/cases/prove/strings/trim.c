// Spaces go from both ends.
//@ modes: prove
#include <ctype.h>
#include <stdio.h>
#include <string.h>
static char *trim(char *s) {
    while (isspace((unsigned char)*s)) s++;
    size_t n = strlen(s);
    while ((BAD || n > 0) && isspace((unsigned char)s[n - 1])) n--; //~ out-of-bounds
    s[n] = 0;
    return s;
}
int main(void) {
    char line[100];
    while (fgets(line, sizeof line, stdin)) puts(trim(line));
}
