// Code that is rewritten in place, replaced under `mprotect`, and written through another mapping.
//@ modes: run
//@ opt: -O2
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int answer(char *to, char *from, int value) {
    to[0] = 0xb8, to[5] = 0xc3;
    memcpy(to + 1, &value, 4);
    return from ? ((int (*)(void))from)() : 0;
}

int main(void) {
    int file = memfd_create("code", 0), all = PROT_READ | PROT_WRITE | PROT_EXEC;
    ftruncate(file, 4096);
    char *open = mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *flipped = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *written = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, file, 0), *run = mmap(NULL, 4096, PROT_EXEC, MAP_SHARED, file, 0);
    for (int value = 0; value < 5; value++) {
        mprotect(flipped, 4096, PROT_WRITE);
        answer(flipped, NULL, value);
        mprotect(flipped, 4096, PROT_EXEC);
        printf("%d %d %d\n", answer(open, open, value), ((int (*)(void))flipped)(), answer(written, run, value));
    }
}
