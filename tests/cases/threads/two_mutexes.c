// A waiter that has been woken and has left does not make the detector forget one that came after the signal.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#include "turns.h"

pthread_mutex_t mutex, other;
pthread_cond_t condition;
static int stage;

static void reach(int next) {
    stage = next;
    pthread_cond_signal(&condition);
}
static void await(int wanted) {
    while (stage != wanted)
        pthread_cond_wait(&condition, &mutex);
}
static void answer(void) {
    pthread_mutex_lock(&mutex);
    reach(1);
    await(2);
    pthread_mutex_unlock(&mutex);
}
int main(void) {
    pthread_mutex_lock(&mutex);
    pthread_t thread = start(answer);
    await(1);
    pthread_mutex_lock(&other);
    if (BAD) pthread_cond_timedwait(&condition, &other, &(struct timespec){0}); //~ thread-misuse: with another mutex
    pthread_mutex_unlock(&other);
    reach(2);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
}
