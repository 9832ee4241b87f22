// A suffix is compared where it would start.
//@ modes: prove
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
static bool ends_with(const char *s, const char *suffix) {
    size_t n = strlen(s), m = strlen(suffix);
    return (BAD || n >= m) && strcmp(s + n - m, suffix) == 0; //~ out-of-bounds
}
int main(void) {
    char name[60];
    if (!fgets(name, sizeof name, stdin)) return 1;
    for (char *p = name; *p; p++) *p = tolower((unsigned char)*p);
    char *newline = strchr(name, '\n');
    if (newline) *newline = 0;
    return ends_with(name, ".txt");
}
