// Each way of waiting orders what came before the signal, and nothing that came after it.
//@ modes: cc threads
//@ checks: thread
#include "turns.h"
#include <semaphore.h>
#include <threads.h>

int by_condition, by_barrier, by_semaphore, by_once, by_pipe, by_creation, by_join, is_ready;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int ends[2];

#define TWINS(name, send, receive) \
    static void send_##name(void) { name = 1; send; if (BAD) name = 2; give_turn(1); } \
    static void receive_##name(void) { receive; await_turn(1); printf("%d\n", name); }

static void signal_ready(void) {
    pthread_mutex_lock(&mutex);
    is_ready = 1;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
}
static void await_ready(void) {
    pthread_mutex_lock(&mutex);
    while (!is_ready)
        pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
}
static void initialize(void) { give_turn(2); }

TWINS(by_condition, signal_ready(), await_ready()) //~ data-race: `by_condition`
TWINS(by_barrier, pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier)) //~ data-race: `by_barrier`
TWINS(by_semaphore, sem_post(&semaphore), sem_wait(&semaphore)) //~ data-race: `by_semaphore`
TWINS(by_once, pthread_once(&once, initialize), (await_turn(2), pthread_once(&once, initialize))) //~ data-race: `by_once`
TWINS(by_pipe, write(ends[1], "", 1), read(ends[0], (char[1]){0}, 1)) //~ data-race: `by_pipe`

static int child(void *unused) {
    await_turn(1);
    by_join = by_creation; //~ data-race: `by_creation`
    give_turn(2);
    return 7;
}
int main(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 0);
    pipe(ends);
    together(send_by_condition, receive_by_condition);
    together(send_by_barrier, receive_by_barrier);
    together(send_by_semaphore, receive_by_semaphore);
    together(send_by_once, receive_by_once);
    together(send_by_pipe, receive_by_pipe);

    thrd_t thread;
    int result;
    by_creation = 1;
    thrd_create(&thread, child, NULL);
    if (BAD) by_creation = 2;
    give_turn(1);
    await_turn(2);
    if (BAD) by_join = 3; //~ data-race: `by_join`
    thrd_join(thread, &result);
    printf("%d %d\n", by_join, result);
}
