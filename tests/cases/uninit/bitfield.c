// Its neighbours in the same byte are written.
#include <stdio.h>
#include <stdlib.h>

struct flags { unsigned low : 2, middle : 1, high : 3; };

__attribute__((noinline)) static void set(struct flags *flags, int has_middle) {
    flags->low = 1;
    flags->high = 5;
    if (has_middle)
        flags->middle = 1;
}

__attribute__((noinline)) static void show(const struct flags *flags) {
    if (flags->high == 5)
        puts("high");
    if (flags->middle) //~ uninitialized
        puts("middle");
}

int main(int count, char **) {
    struct flags *flags = malloc(sizeof *flags);
    set(flags, count > BAD);
    show(flags);
    free(flags);
}
