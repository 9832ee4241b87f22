// The fortified forms of library calls are checked like the plain ones, before the C library aborts.
//@ opt: -O2
//@ flags: -D_FORTIFY_SOURCE=3 -fstack-protector-strong
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    char name[8], line[32];
    memcpy(name, "0123456789", argc + 7 + BAD); //~ out-of-bounds: `name`
    snprintf(line, sizeof line, "%.8s", name);
    puts(line);
}
