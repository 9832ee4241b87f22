// The last pointer is overwritten in a local, in a global and in the heap.
#include <stdlib.h>
#include <string.h>

struct config { int port; char *name; };
static char *title;

__attribute__((noinline)) void set_name(struct config *c, const char *name) {
    if (!BAD) free(c->name);
    c->name = strdup(name); //~ lost
}

int main(void) {
    char *line = malloc(10); //~ leak: 10 bytes in 1 block, lost when `line` was overwritten
    if (!BAD) free(line);
    line = malloc(20); //~ lost
    free(line);

    title = malloc(30); //~ leak: 30 bytes
    if (!BAD) free(title);
    title = NULL; //~ lost

    struct config *c = malloc(sizeof *c);
    c->name = calloc(64, 1); //~ leak: 64 bytes
    set_name(c, "new");
    free(c->name);
    free(c);
}
