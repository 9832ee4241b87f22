// sprintf needs room for the longest number.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char name[20], text[BAD ? 24 : 25];
    if (!fgets(name, sizeof name, stdin)) return 1;
    int n = sprintf(text, "%s: %d", name, (unsigned char)getchar()); //~ out-of-bounds
    return text[n] + strlen(text);
}
