// Optimised clang makes this frame with `push rax`. Assembly that saves `rax` that way keeps its value.
//@ modes: cc run
#include <stdio.h>
struct settings { char mode; short limit, retries; };
__attribute__((naked)) static void saves_rax(void) { __asm__("push %rax; xor %eax, %eax; mov (%rsp), %rcx; pop %rax; ret"); }
__attribute__((naked)) static long through_rax(void) { __asm__("mov $7, %%eax; call %P0; ret" : : "i"(saves_rax)); }
__attribute__((noinline)) void look(struct settings *settings) {
    if (settings->limit > 20) //~ uninitialized
        fflush(stdout);
    __asm__ volatile("" : : : "memory");
}
__attribute__((noinline)) void make(void) {
    struct settings local;
    local.mode = 'r';
    if (!BAD)
        local.limit = 9;
    look(&local);
}
int main(void) {
    if (through_rax() != 7)
        return 2;
    make();
}
