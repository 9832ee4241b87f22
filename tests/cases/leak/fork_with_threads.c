// A forked child lacks the thread that held a block, which is no leak. What the child loses itself is one.
//@ modes: cc run light
//@ flags: -pthread
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile int holds, is_over;
static void *volatile last;
static void *hold(void *unused) {
    uintptr_t hidden = ~(uintptr_t)malloc(40);
    // Only a register points to the block, once the dead stack is wiped.
    __asm__ volatile("lea -4096(%%rsp), %%rdi; mov $3968, %%ecx; xor %%eax, %%eax; rep stosb; not %0; movl $1, %1\n"
                     "1: pause; cmpl $0, %2; je 1b; not %0"
                     : "+b"(hidden), "=m"(holds) : "m"(is_over) : "rax", "rcx", "rdi", "memory");
    free((void *)~hidden);
    return unused;
}
__attribute__((noinline)) static void lose(void) {
    last = malloc(24); //~ leak: 24 bytes
    if (!BAD) free(last);
    last = malloc(1);
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, hold, 0);
    while (!holds) usleep(100);
    if (fork() == 0) return lose(), 0;
    int status;
    wait(&status);
    is_over = 1;
    pthread_join(thread, 0);
    return status != 0;
}
