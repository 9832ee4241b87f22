// A waiting thread keeps what its registers hold, and sleeps on through the scan. An ended thread keeps nothing.
//@ modes: cc run
//@ flags: -pthread
#include "../../../include/memtether.h"
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t ready;
static _Thread_local void *cache;

static void *wait_for_ever(void *block) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sem_post(&ready);
    pause();
    abort();
    return block;
}

static void *nap(void *unused) {
    char *block = malloc(9);
    sem_post(&ready);
    if (poll(NULL, 0, 300) != 0 || usleep(1000) != 0) abort();
    free(block);
    return unused;
}

static void *work(void *argument) {
    cache = malloc(24); //~ leak: 24 bytes
    if (!BAD) free(cache), free(argument);
    return NULL;
}

int main(void) {
    pthread_t waiter, napper, worker;
    sem_init(&ready, 0, 0);
    pthread_create(&waiter, NULL, wait_for_ever, malloc(7));
    pthread_create(&napper, NULL, nap, NULL);
    pthread_create(&worker, NULL, work, malloc(56)); //~ leak: 56 bytes
    pthread_join(worker, NULL);
    sem_wait(&ready), sem_wait(&ready);
    usleep(20000);
    memtether_check_leaks();
    pthread_join(napper, NULL);
    puts("done");
}
