// The text between two marks is copied.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char line[500];
    if (!fgets(line, sizeof line, stdin)) return 0;
    char *open = strchr(line, '['), *close = open ? strchr(BAD ? line : open + 1, ']') : NULL;
    if (!close) return 0;
    char name[500];
    size_t length = close - open - 1;
    memcpy(name, open + 1, length); //~ out-of-bounds
    name[length] = 0;
    puts(name);
}
