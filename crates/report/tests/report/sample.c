// Prints the stacks of three calls to `trace`, as addresses in this file.
#include <execinfo.h>
#include <stdio.h>

extern char __executable_start[], etext[];

__attribute__((noinline)) int trace(void) {
    void *frames[16];
    int count = backtrace(frames, 16);
    for (int i = 1; i < count; i++) {
        char *pc = (char *)frames[i] - 1;
        if (pc > __executable_start && pc < etext) printf("%ld ", pc - __executable_start);
    }
    return puts("");
}

static inline __attribute__((always_inline)) int inner(void) {
    return trace() + 1;
}

__attribute__((noinline)) int outer(void) {
    return inner() + 1;
}

__attribute__((noinline)) int __memtether_thunk(void) {
    return trace() + 1;
}

int main(void) {
    int table[10] = {outer()};
    table[1] = inner();
    table[2] = __memtether_thunk();
    return table[0] + table[1] + table[2] == 0;
}
