// What a program tells Helgrind about its own synchronisation counts here too.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#include "turns.h"
#include <valgrind/helgrind.h>

int by_arc, by_lock, benign, recycled, own_lock;

static void send(void) {
    by_arc = benign = recycled = 1;
    ANNOTATE_HAPPENS_BEFORE(BAD ? 1 : 2);
}
static void receive(void) {
    ANNOTATE_HAPPENS_AFTER(2);
    by_arc = 2; //~ data-race: `by_arc`
}
static void lock_and_write(void) {
    ANNOTATE_RWLOCK_ACQUIRED(&own_lock, 1);
    by_lock++; //~ data-race: `by_lock`
    if (!BAD) ANNOTATE_RWLOCK_RELEASED(&own_lock, 1);
}
static void excuse(void) {
    VALGRIND_HG_DISABLE_CHECKING(&benign, BAD ? 0 : sizeof benign);
    benign = 2; //~ data-race: `benign`
    VALGRIND_HG_CLEAN_MEMORY(&recycled, BAD ? 0 : sizeof recycled);
    recycled = 2; //~ data-race: `recycled`
}
int main(void) {
    in_turn(send, receive);
    in_turn(lock_and_write, lock_and_write);
    in_turn(send, excuse);
}
