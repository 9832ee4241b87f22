// Writes past a heap block when given an argument.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    volatile char *block = malloc(8);
    block[6 + argc] = **argv;
    free((void *)block);
    puts("done");
}
