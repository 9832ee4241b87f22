// Fibers with no annotations, on guarded heap stacks, that allocate, jump, and are dropped half-way.
//@ modes: cc run
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
enum { FIBERS = 50, STACK = 32 << 10 };
static ucontext_t home, fibers[FIBERS];
static int current, *volatile yielded;
__attribute__((noinline)) static void jump(jmp_buf to) {
    int lost[10];
    yielded = lost;
    longjmp(to, 1);
}
static void run(void) {
    int mine[10], me = current;
    for (volatile int round = 0;; round++) {
        jmp_buf here;
        if (!setjmp(here)) jump(here);
        free(malloc(9000));
        mine[round % 10] = me;
        yielded = &mine[round % 10];
        swapcontext(&fibers[me], &home);
    }
}
int main(void) {
    char *stacks[FIBERS];
    long sum = 0;
    for (int i = 0; i < FIBERS; i++) {
        mprotect(stacks[i] = aligned_alloc(4096, STACK), 4096, PROT_NONE);
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK};
        makecontext(&fibers[i], run, 0);
    }
    for (int turn = 0; turn < 100 * FIBERS; turn++) swapcontext(&home, &fibers[current = turn % FIBERS]), sum += *yielded;
    for (int i = 0; i < FIBERS; i++) mprotect(stacks[i], 4096, PROT_READ | PROT_WRITE), free(stacks[i]);
    printf("%ld\n", sum);
}
