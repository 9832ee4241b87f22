// A backslash may be the last character.
//@ modes: prove
#include <stdio.h>
static void unescape(char *s) {
    char *out = s;
    for (; *s; s++) { //~ out-of-bounds
        if (*s == '\\' && (BAD || s[1])) s++;
        *out++ = *s;
    }
    *out = 0;
}
int main(void) {
    char line[64];
    if (fgets(line, sizeof line, stdin)) unescape(line), puts(line);
}
