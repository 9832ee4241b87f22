// Taking a lock again hangs, unless it is recursive.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#define _GNU_SOURCE
#include <pthread.h>

pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int main(void) {
    pthread_mutex_t *mutex = BAD ? &plain : &recursive;
    pthread_mutex_lock(mutex);
    pthread_mutex_lock(mutex); //~ thread-misuse: `plain`, which this thread already holds
    pthread_mutex_unlock(mutex);
    pthread_mutex_unlock(mutex);
}
