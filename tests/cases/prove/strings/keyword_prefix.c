// What follows a keyword from a table is printed.
//@ modes: prove
#include <stdio.h>
#include <string.h>
static const char *const keywords[] = {"get ", "delete ", "put "};
int main(void) {
    char line[128];
    if (!fgets(line, sizeof line, stdin)) return 0;
    for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++) {
        size_t length = strlen(keywords[i]);
        if (strncmp(line, keywords[i], length) == 0) puts(line + length + BAD); //~ out-of-bounds
    }
}
