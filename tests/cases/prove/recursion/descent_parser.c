// Functions that call each other move one cursor along a string.
//@ modes: prove
#include <stdio.h>
static const char *at;
static unsigned sum(void);
static unsigned atom(void) {
    unsigned value = 0;
    if (*at == '(') {
        at++;
        value = sum();
        if (BAD || *at == ')') at++;
    }
    while (*at >= '0' && *at <= '9') value = value * 10 + *at++ - '0'; //~ out-of-bounds
    return value;
}
static unsigned sum(void) {
    unsigned value = atom();
    while (*at == '+') at++, value += atom();
    return value;
}
int main(void) {
    char line[100];
    if (!fgets(line, sizeof line, stdin)) return 1;
    at = line;
    return sum();
}
