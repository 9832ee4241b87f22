// A table of structs, ended by a null name.
//@ modes: prove
#include <stdio.h>
#include <string.h>
static int calls;
static void up(void) { calls++; }
static void down(void) { calls--; }
static const struct command { const char *name; void (*run)(void); } commands[] = {
    {"up\n", up}, {"down\n", down}, {BAD ? "end\n" : NULL, NULL}};
int main(void) {
    char line[32];
    while (fgets(line, sizeof line, stdin))
        for (const struct command *c = commands; c->name; c++) //~ out-of-bounds
            if (strcmp(line, c->name) == 0) c->run();
}
