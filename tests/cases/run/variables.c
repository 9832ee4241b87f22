// Library calls are held to the sizes of locals and globals.
//@ modes: run
//@ plain: gcc
//@ flags: -fno-builtin -fno-optimize-sibling-calls -w
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char before[8], name[8], after[8];

__attribute__((noinline)) static void fill(char *to, size_t size) {
    memset(to, 0, size); //~ out-of-bounds blame=caller block.name=local
}

int main(void) {
    char local[20];
    volatile size_t extra = BAD;
    fill(local, sizeof local + extra);
    strcpy(name, BAD ? "12345678" : "1234567"); //~ out-of-bounds blame=caller block.name=name
    read(-1, local + 4, 16 + extra); //~ out-of-bounds block.name=local block.size=20
    puts(before);
}
