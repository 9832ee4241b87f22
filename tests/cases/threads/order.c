// A cycle of any length is reported, unless a try, a common outer lock or two readers make it harmless.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#include "turns.h"

enum { RING = 40 };
pthread_mutex_t ring[RING], first, second, third, fourth, gate;
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;

#define NEST(lock, outer, inner) (pthread_mutex_lock(outer), lock(inner), pthread_mutex_unlock(inner), pthread_mutex_unlock(outer))

static void forwards(void) {
    for (int i = 0; i + 1 < RING; i++)
        NEST(pthread_mutex_lock, &ring[i], &ring[i + 1]);
    pthread_mutex_lock(&gate);
    NEST(pthread_mutex_lock, &first, &second);
    pthread_mutex_unlock(&gate);
    pthread_rwlock_rdlock(&table);
    pthread_mutex_lock(&third);
    pthread_mutex_unlock(&third);
    pthread_rwlock_unlock(&table);
}
static void backwards(void) {
    NEST((BAD ? pthread_mutex_lock : pthread_mutex_trylock), &ring[RING - 1], &ring[0]); //~ lock-order: 39 more steps
    pthread_mutex_lock(BAD ? &fourth : &gate);
    NEST(pthread_mutex_lock, &second, &first); //~ lock-order: takes `first` while holding `second`, but thread 1 took `second`
    pthread_mutex_unlock(BAD ? &fourth : &gate);
    pthread_mutex_lock(&third);
    BAD ? pthread_rwlock_wrlock(&table) : pthread_rwlock_rdlock(&table); //~ lock-order: takes `table`
    pthread_rwlock_unlock(&table);
    pthread_mutex_unlock(&third);
}
int main(void) {
    in_turn(forwards, backwards);
}
