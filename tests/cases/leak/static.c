// A static program has no dynamic linker, and its C library is a part of it.
//@ flags: -static
//@ opt: -O2
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char *line = malloc(10); //~ leak
    puts("buffered");
    if (!BAD) free(line);
}
