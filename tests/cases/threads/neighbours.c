// Memory that one thread has used in many ways, between releases, still remembers each byte's last read and write.
//@ modes: cc threads
//@ checks: thread
#include "turns.h"
#include <stdint.h>

static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
volatile union { uint64_t whole; uint32_t halves[2]; uint8_t bytes[8]; } mixed, shared;
volatile struct __attribute__((packed, aligned(8))) { char before[5]; uint64_t across; char after[3]; } packed;

static void release(void) {
    pthread_mutex_lock(&own);
    pthread_mutex_unlock(&own);
}
static void first(void) {
    (void)mixed.bytes[7];
    for (int round = 0; round < 20; round++) {
        release();
        (void)mixed.halves[0];
        mixed.bytes[round % 2] = 1;
        release();
        mixed.halves[0] = 2;
    }
    packed.before[0] = packed.after[0] = 1;
    release();
    packed.across = 1;
    (void)shared.whole;
    give_turn(1);
    await_turn(2);
    // Another thread has read it since this one did.
    release();
    if (BAD) shared.whole = 1; //~ data-race: `shared`
    give_turn(3);
}
static void second(void) {
    await_turn(1);
    mixed.bytes[BAD ? 7 : 6] = 1; //~ data-race: races with a read of 1 byte
    (void)((volatile char *)&packed)[BAD ? 12 : 14]; //~ data-race: races with a write of 8 bytes
    __atomic_load_n(&shared.whole, __ATOMIC_RELAXED);
    give_turn(2);
    await_turn(3);
}
int main(void) {
    together(first, second);
}
