// Each kind of lock orders accesses, and two readers' holds do not.
//@ modes: cc threads
//@ checks: thread
#include "turns.h"
#include <threads.h>

int by_mutex, by_try, by_spin, by_writer, by_reader, by_c11, by_stream;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static mtx_t c11;

#define UNDER(lock, unlock, object, work) (lock(object), work, unlock(object))
#define TWINS(name, lock, unlock, object) \
    static void first_##name(void) { UNDER(lock, unlock, object, name = 1); } \
    static void second_##name(void) { BAD ? name++ : UNDER(lock, (void)unlock, object, name++); }

TWINS(by_mutex, pthread_mutex_lock, pthread_mutex_unlock, &mutex) //~ data-race: `by_mutex`
TWINS(by_try, pthread_mutex_trylock, pthread_mutex_unlock, &mutex) //~ data-race: `by_try`
TWINS(by_spin, pthread_spin_lock, pthread_spin_unlock, &spin) //~ data-race: `by_spin`
TWINS(by_writer, pthread_rwlock_wrlock, pthread_rwlock_unlock, &rwlock) //~ data-race: `by_writer`
TWINS(by_c11, mtx_lock, mtx_unlock, &c11) //~ data-race: `by_c11`
TWINS(by_stream, flockfile, funlockfile, stdout) //~ data-race: `by_stream`

static void read_it(void) {
    UNDER(pthread_rwlock_rdlock, pthread_rwlock_unlock, &rwlock, printf("%d\n", by_reader));
}
static void write_it(void) {
    UNDER((BAD ? pthread_rwlock_rdlock : pthread_rwlock_wrlock), pthread_rwlock_unlock, &rwlock, by_reader = 2); //~ data-race: `by_reader`
}
int main(void) {
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    mtx_init(&c11, mtx_plain);
    in_turn(first_by_mutex, second_by_mutex);
    in_turn(first_by_try, second_by_try);
    in_turn(first_by_spin, second_by_spin);
    in_turn(first_by_writer, second_by_writer);
    in_turn(first_by_c11, second_by_c11);
    in_turn(first_by_stream, second_by_stream);
    in_turn(read_it, write_it);
}
