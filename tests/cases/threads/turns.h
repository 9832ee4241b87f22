// Makes threads take turns by a way that the detector does not see, so that each race is always found from one side.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TURNS = 4, FIRST_DESCRIPTOR = 100 };

__attribute__((constructor)) static void open_turns(void) {
    for (int turn = 0; turn < TURNS; turn++)
        dup2(eventfd(0, EFD_SEMAPHORE), FIRST_DESCRIPTOR + turn);
}

static void give_turn(int turn) {
    unsigned long one = 1;
    syscall(SYS_write, FIRST_DESCRIPTOR + turn, &one, sizeof one);
}

static void await_turn(int turn) {
    unsigned long one;
    syscall(SYS_read, FIRST_DESCRIPTOR + turn, &one, sizeof one);
}

static void *run_part(void *part) {
    ((void (*)(void))part)();
    return NULL;
}

static pthread_t start(void (*part)(void)) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_part, (void *)part);
    return thread;
}

// Runs one part in a new thread and the other in this one.
static void together(void (*theirs)(void), void (*ours)(void)) {
    pthread_t thread = start(theirs);
    ours();
    pthread_join(thread, NULL);
}

static void *run_first(void *part) {
    run_part(part);
    give_turn(0);
    return NULL;
}

// The same, but ours starts only when theirs is done.
static void in_turn(void (*theirs)(void), void (*ours)(void)) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_first, (void *)theirs);
    await_turn(0);
    ours();
    pthread_join(thread, NULL);
}
