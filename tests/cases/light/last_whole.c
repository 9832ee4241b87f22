//@ modes: light
//@ flags: -fno-builtin
//@ opt: -O0
//@ snapshot
#include <stdlib.h>
#include <string.h>

int main(void) {
    char *name = malloc(10);
    strcpy(name, "nine long");
    name[BAD ? 10 : 9] = 0;
    size_t length = strlen(name); //~ out-of-bounds: something wrote just past the end
    free(name);
    return length != 9;
}
