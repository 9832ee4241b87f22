// Memory that gets a new use forgets its old one: heap blocks, stacks, thread-locals and mappings.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#include "turns.h"
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

static _Thread_local int own;
static int inherited;

__attribute__((noinline)) static void fill(int *volatile place) { *place = 1; }

static void work(void) {
    int local;
    fill(&local);
    fill(&own);
    for (int round = 0; round < 40; round++) {
        int *block = malloc(60000), *page = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        fill(block), fill(page);
        free(block), munmap(page, 4096);
    }
    give_turn(0);
}
static void linger(void) {
    fill(&inherited);
    give_turn(0);
    await_turn(1);
}
int main(void) {
    for (int round = 0; round < 100; round++) {
        pthread_detach(start(work));
        await_turn(0);
    }
    pthread_t thread = start(linger);
    await_turn(0);
    if (fork() == 0) {
        fill(&inherited);
        together(work, work);
        _exit(0);
    }
    int status;
    wait(&status);
    give_turn(1);
    pthread_join(thread, NULL);
    return status != 0;
}
