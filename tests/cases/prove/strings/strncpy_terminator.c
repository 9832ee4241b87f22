// strncpy may leave no terminator.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char line[100], name[16];
    if (!fgets(line, sizeof line, stdin)) return 1;
    strncpy(name, line, sizeof name);
    if (!BAD) name[sizeof name - 1] = 0;
    return strlen(name); //~ out-of-bounds
}
