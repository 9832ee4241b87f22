// A small local that is reached only through a pointer variable is no mere mark of the stack's depth.
#include <stdio.h>

struct settings { char mode; short limit; };

__attribute__((noinline)) static void show(const struct settings *settings) {
    if (settings->limit > 20) //~ uninitialized block.name=local
        puts("large");
}

int main(void) {
    struct settings local, *settings = &local;
    settings->mode = 'r';
    if (!BAD)
        settings->limit = 30;
    show(settings);
}
