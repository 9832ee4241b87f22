// The pieces around what strstr finds are put together.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char text[100];
    if (!fgets(text, sizeof text, stdin)) return 1;
    const char *found = strstr(text, "cat");
    if (!found) return 1;
    size_t before = found - text, length = strlen(text);
    char *out = malloc(length + 3 - BAD);
    if (!out) return 1;
    memcpy(out, text, before);
    memcpy(out + before, "tiger", 5);
    strcpy(out + before + 5, found + 3); //~ out-of-bounds
    puts(out);
    free(out);
}
