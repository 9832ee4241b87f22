// A program that caps its own address space sees its own figure, goes on, and runs out when it should.
//@ modes: cc run
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
static void *work(void *unused) { return malloc(8 << 20); }
int main(void) {
    struct rlimit cap = {1ul << 30, 2ul << 30};
    setrlimit(RLIMIT_AS, &cap), getrlimit(RLIMIT_AS, &cap);
    pthread_t thread;
    void *block, *volatile huge = malloc(3ul << 30), *volatile absurd = calloc((size_t)cap.rlim_max << 20, 1 << 20);
    pthread_create(&thread, 0, work, 0), pthread_join(thread, &block);
    printf("%lu %d %d %d\n", cap.rlim_cur, block != 0, huge != 0, absurd != 0);
    free(block);
}
