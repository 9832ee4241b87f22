// A pattern is matched by recursion on two strings.
//@ modes: prove
#include <stdbool.h>
#include <stdio.h>
static bool matches(const char *pattern, const char *text) {
    if (*pattern == '*') return matches(pattern + 1, text) || ((BAD || *text) && matches(pattern, text + 1));
    return *pattern == *text && (!*text || matches(pattern + 1, text + 1)); //~ out-of-bounds
}
int main(void) {
    char pattern[20], text[50];
    return fgets(pattern, sizeof pattern, stdin) && fgets(text, sizeof text, stdin) && matches(pattern, text);
}
