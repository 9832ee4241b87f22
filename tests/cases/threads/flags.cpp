// A release store and an acquire load are plain moves in a binary, but its debug information tells them apart.
//@ modes: cc threads
//@ checks: thread
//@ plain: gcc
#include "turns.h"
#include <atomic>

int by_class, by_builtin, builtin_flag, counter, constant;
static auto *const flag = new std::atomic<bool>;

static void send() {
    by_class = 1;
    flag->store(true, std::memory_order_release);
}
static void receive() {
    while (!BAD && !flag->load(std::memory_order_acquire)) {}
    printf("%d\n", by_class); //~ data-race: `by_class`
}
static void send_by_builtin() {
    by_builtin = 1;
    __atomic_store_n(&builtin_flag, 1, __ATOMIC_RELEASE);
}
static void receive_by_builtin() {
    while (!BAD && !__atomic_load_n(&builtin_flag, __ATOMIC_ACQUIRE)) {}
    printf("%d\n", by_builtin); //~ data-race: `by_builtin`
}
static void count() {
    if (BAD) counter += __atomic_load_n(&constant, __ATOMIC_RELAXED); //~ data-race: `counter`
}
int main() {
    (BAD ? in_turn : together)(send, receive);
    in_turn(send_by_builtin, receive_by_builtin);
    in_turn(count, count);
}
