// The overrun of a string is put down to the terminator that was never written.
//@ options: halt-on-error=yes
#include <alloca.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **) {
    char *name = alloca(count * 16);
    memcpy(name, "ab", BAD ? 2 : 3);
    printf("%zu\n", strlen(name)); //~ uninitialized: `strlen` reads memory that was never written, from byte 2
}
