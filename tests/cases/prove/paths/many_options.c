// Independent choices multiply the paths.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    char *parts[6] = {0}, *a = NULL, *b = NULL, *c = NULL, *d = NULL, *e = NULL, *f = NULL, *g = NULL;
    if (getchar() & 1) a = calloc(1, 1);
    if (getchar() & 1) b = calloc(2, 1);
    if (getchar() & 1) c = calloc(3, 1);
    if (getchar() & 1) d = calloc(4, 1);
    if (getchar() & 1) e = calloc(5, 1);
    if (getchar() & 1) f = calloc(6, 1);
    if (getchar() & 1) g = calloc(7, 1);
    parts[0] = a, parts[1] = b, parts[2] = c, parts[3] = d, parts[4] = e, parts[5] = f;
    if (g) g[6 + BAD] = 1; //~ out-of-bounds
    for (int i = 0; i < 6; i++) free(parts[i]);
    free(g);
}
