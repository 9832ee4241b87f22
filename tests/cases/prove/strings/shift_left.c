// memmove takes the terminator along.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char s[64];
    if (!fgets(s, sizeof s, stdin)) return 1;
    for (char *p; (p = strchr(s, ' '));) memmove(p, p + 1, strlen(p) + BAD); //~ out-of-bounds
    puts(s);
}
