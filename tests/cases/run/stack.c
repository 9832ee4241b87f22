// A frame that has been left, and a return address.
//@ modes: run
//@ flags: -fno-stack-protector -w
#include <stdio.h>
#include <unistd.h>

static volatile int *volatile kept;

__attribute__((noinline)) static void lend(void) {
    volatile int local[100];
    static int lasting[100];
    for (int i = 0; i < 100; i++) local[i] = i;
    kept = BAD ? local : lasting;
}

__attribute__((noinline)) static void smash(volatile char *at, int count) {
    while (count--) *at++ = 'x'; //~ out-of-bounds: over a return address
}

__attribute__((noinline)) static void victim(void) {
    char line[16];
    smash(line, BAD ? (char *)__builtin_frame_address(0) + 9 - line : 16);
    _exit(0);
}

int main(void) {
    lend();
    volatile int seen = kept[50]; //~ use-after-scope
    victim();
}
