// An unwritten value is followed through copies and arithmetic, to the bit, and its origin is named.
//@ modes: run
//@ plain: gcc
//@ flags: -fno-builtin -w
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct flags { unsigned low : 3, middle : 2, high : 3; };
#define KEEP(p) ({ __asm__ volatile("" : : "r"(p) : "memory"); })

int main(void) {
    struct flags *flags = malloc(sizeof *flags);
    double *reals = malloc(2 * sizeof *reals), copies[2]; //~ allocated
    int indices[4];
    char *text = malloc(8);
    KEEP(flags), KEEP(reals), KEEP(indices), KEEP(text);
    flags->low = 5, flags->high = 1, reals[0] = 1, indices[0] = 1, text[0] = 'a';
    if (!BAD) flags->middle = 0, reals[1] = 2, indices[1] = 0, text[1] = 0;
    memcpy(copies, reals, sizeof copies);
    KEEP(flags), KEEP(copies), KEEP(indices), KEEP(text);
    if (flags->low + flags->high == 6) puts("six");
    if (flags->middle == 1) puts("one"); //~ uninitialized block.size=4: a branch
    if (copies[1] * 3 > 20) puts("large"); //~ uninitialized block.size=16
    *(volatile char *)&text[indices[1] & 1]; //~ uninitialized block.name=indices: an address
    volatile size_t length = strlen(text); //~ uninitialized blame=caller: `strlen` reads
    write(-1, text, 2); //~ uninitialized blame=caller: `write` reads
    free(flags), free(reals), free(text);
}
