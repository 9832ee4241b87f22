// Threads that really run at once, with every kind of lock, a lock made of atomics, and cancellation.
//@ modes: cc threads
//@ checks: thread
#include "turns.h"
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 5000 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static atomic_int flag;
long counts[4];

static void work(void) {
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&mutex);
        counts[0]++;
        pthread_mutex_unlock(&mutex);
        round % 4 ? pthread_rwlock_rdlock(&rwlock) : pthread_rwlock_wrlock(&rwlock);
        round % 4 ? (void)(counts[1] < 0 && puts("")) : (void)counts[1]++;
        pthread_rwlock_unlock(&rwlock);
        while (atomic_load_explicit(&flag, memory_order_relaxed) || atomic_exchange_explicit(&flag, 1, memory_order_acquire))
            sched_yield();
        counts[2]++;
        atomic_store_explicit(&flag, 0, memory_order_release);
        if (round % 100 == 0 && pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD)
            counts[3]++;
    }
}
static void clean_up(void *unused) {
    counts[0]++;
    pthread_mutex_unlock(&mutex);
}
static void wait_for_ever(void) {
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(clean_up, NULL);
    give_turn(0);
    for (;;)
        pthread_cond_wait(&never, &mutex);
    pthread_cleanup_pop(0);
}
int main(void) {
    pthread_t waiter = start(wait_for_ever), threads[THREADS];
    await_turn(0);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(work);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_cancel(waiter);
    pthread_join(waiter, NULL);
    pthread_cond_destroy(&never);
    printf("%ld %ld %ld %ld\n", counts[0], counts[1], counts[2], counts[3]);
}
