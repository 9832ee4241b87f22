// One byte of a block is left out.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) static void show(const char *bytes, int index) {
    if (bytes[index] == 'x') //~ uninitialized: a branch depends on a value never written
        puts("x");
}

int main(int count, char **) {
    char *bytes = malloc(21); //~ allocated
    memset(bytes, 'x', BAD ? 20 : 21);
    show(bytes, 19 + count);
    free(bytes);
}
