// While the heap churns, the only pointer to the freed block is in a register that nothing saves.
//@ modes: cc run
//@ opt: -O2
#include <stdlib.h>

static void *volatile latest;

__attribute__((noinline)) static void churn(int count, size_t size) {
    while (count--)
        free(latest = malloc(size));
}

int main(void) {
    register char *block __asm__("r15") = malloc(71);
    __asm__ volatile("" : "+r"(block));
    if (BAD) free(block);
    churn(300, 64 << 10);
    void **heirs = NULL;
    for (int i = 0; i < 200; i++) {
        void **heir = calloc(1, 71);
        *heir = heirs, heirs = heir;
    }
    latest = heirs;
    __asm__ volatile("" : "+r"(block));
    *(volatile char *)(block + 20) = 1; //~ use-after-free
    if (!BAD) free(block);
}
