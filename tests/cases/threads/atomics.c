// Atomics and fences order exactly what the memory model says.
//@ checks: thread
//@ clang: 19 22
#include "turns.h"
#include <stdatomic.h>

#define RELAXED memory_order_relaxed
#define UNLESS_BAD(order) (BAD ? RELAXED : order)
#define TWINS(name, send, receive) \
    int name; \
    static atomic_int name##_flag; \
    static void send_##name(void) { atomic_int *flag = &name##_flag; name = 1; send; } \
    static void receive_##name(void) { atomic_int *flag = &name##_flag; receive; printf("%d\n", name); }
#define STORE(order) atomic_store_explicit(flag, 1, order)
#define LOAD(order) printf("%d\n", atomic_load_explicit(flag, order))
#define EXCHANGE(expected, success, failure) atomic_compare_exchange_strong_explicit(flag, &(int){expected}, 5, success, failure)

TWINS(no_release, STORE(UNLESS_BAD(memory_order_release)), LOAD(memory_order_acquire)) //~ data-race: `no_release`
TWINS(no_acquire, STORE(memory_order_seq_cst), LOAD(UNLESS_BAD(memory_order_acquire))) //~ data-race: `no_acquire`
TWINS(late_fence, (BAD ? STORE(RELAXED) : (void)0, atomic_thread_fence(memory_order_release), BAD ? (void)0 : STORE(RELAXED)), LOAD(memory_order_acquire)) //~ data-race: `late_fence`
TWINS(signal_fence, STORE(memory_order_release), (LOAD(RELAXED), BAD ? atomic_signal_fence(memory_order_acquire) : atomic_thread_fence(memory_order_acquire))) //~ data-race: `signal_fence`
TWINS(failed_exchange, STORE(memory_order_release), EXCHANGE(BAD ? 9 : 1, memory_order_acquire, RELAXED)) //~ data-race: `failed_exchange`
// Another thread's update continues a release sequence, and its store ends it.
TWINS(sequence, STORE(memory_order_release), (BAD ? STORE(RELAXED) : (void)atomic_fetch_add_explicit(flag, 1, RELAXED), LOAD(memory_order_acquire))) //~ data-race: `sequence`

int mixed;
static void add(void) { __atomic_fetch_add(&mixed, 1, __ATOMIC_RELAXED); }
static void get(void) { printf("%d\n", BAD ? mixed : __atomic_load_n(&mixed, __ATOMIC_RELAXED)); } //~ data-race: an atomic write

int main(void) {
    in_turn(send_no_release, receive_no_release);
    in_turn(send_no_acquire, receive_no_acquire);
    in_turn(send_late_fence, receive_late_fence);
    in_turn(send_signal_fence, receive_signal_fence);
    in_turn(send_failed_exchange, receive_failed_exchange);
    in_turn(send_sequence, receive_sequence);
    in_turn(add, get);
}
