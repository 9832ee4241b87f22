// The thread library's rules.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#include "turns.h"

pthread_mutex_t idle, passed, doomed, abandoned, twice;
pthread_cond_t condition;

static void take(void) {
    pthread_mutex_lock(&abandoned); //~ thread-misuse: a thread ends while it holds `abandoned`
    if (!BAD) pthread_mutex_unlock(&abandoned);
    give_turn(2);
}
static void unlock(void) {
    if (BAD) pthread_mutex_unlock(&passed); //~ thread-misuse: `passed`, which another thread holds
    give_turn(1);
}
int main(void) {
    if (!BAD) pthread_mutex_lock(&idle);
    pthread_cond_timedwait(&condition, &idle, &(struct timespec){0}); //~ thread-misuse: `idle`, which this thread does not hold
    pthread_mutex_unlock(BAD ? &twice : &idle); //~ thread-misuse: `twice`, which is not locked

    pthread_mutex_lock(&doomed);
    if (!BAD) pthread_mutex_unlock(&doomed);
    pthread_mutex_destroy(&doomed); //~ thread-misuse: `doomed`, which is still locked

    pthread_mutex_t *volatile in_heap = calloc(1, sizeof *in_heap);
    pthread_mutex_lock(in_heap);
    if (!BAD) pthread_mutex_unlock(in_heap);
    free(in_heap); //~ thread-misuse: is freed while it is locked

    pthread_t thread = start(take);
    pthread_join(thread, NULL);
    if (BAD) pthread_join(thread, NULL); //~ thread-misuse: already been joined
    if (BAD) pthread_join(pthread_self(), NULL); //~ thread-misuse: its own end

    pthread_mutex_lock(&passed);
    pthread_join(start(unlock), NULL);
}
