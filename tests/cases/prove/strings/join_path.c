// Two strings and a separator in a new block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char *join(const char *a, const char *b) {
    char *path = malloc(strlen(a) + strlen(b) + 2 - BAD);
    if (!path) return NULL;
    strcpy(path, a);
    strcat(path, "/");
    strcat(path, b); //~ out-of-bounds
    return path;
}
int main(void) {
    char a[64], b[64];
    if (!fgets(a, sizeof a, stdin) || !fgets(b, sizeof b, stdin)) return 1;
    a[strcspn(a, "\n")] = 0;
    char *path = join(a, b);
    if (path) puts(path);
    free(path);
}
