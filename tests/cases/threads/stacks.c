// The earlier access of a race has its own stack and locks, although its instruction has run before with others.
//@ modes: cc threads
//@ checks: thread
#include "turns.h"
#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

#define APART __attribute__((noinline, disable_tail_calls))
#define UNCHECKED APART __attribute__((disable_sanitizer_instrumentation))
// Each way to the store is taken from `decoy` first, and from `culprit` for the race.
#define WAY(name, statement) \
    int name; \
    APART static void way_##name(int *place) { statement; } \
    APART static void decoy_##name(void) { way_##name(&decoys[used++]); } \
    APART static void culprit_##name(void) { way_##name(&name); } \
    static void both_##name(void) { for (volatile int round = 0; round < 3; round++) (round < 2 ? decoy_##name : culprit_##name)(); }

int decoys[64], used;
static jmp_buf jump;
static ucontext_t fiber, home;
static char fiber_stack[1 << 16];
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;

APART static void store(int *place) { *(volatile int *)place = 1; }
APART static void dive(int *place, int depth) { depth ? dive(place, depth - 1) : store(place); }
APART static void leave(void) { longjmp(jump, 1); }
APART static void yield(void) { swapcontext(&fiber, &home); }
APART static int is_decoy(int *place) { return (uintptr_t)place - (uintptr_t)decoys < sizeof decoys; }
UNCHECKED static void call_back(int *place) { store(place); }
UNCHECKED static void first_route(int *place) { call_back(place); }
UNCHECKED static void second_route(int *place) { call_back(place); }
APART static void visit_fiber(void) {
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
    makecontext(&fiber, yield, 0);
    swapcontext(&home, &fiber);
}
APART static void store_holding(int *place) {
    pthread_mutex_t *mutex = is_decoy(place) ? &first : &second;
    pthread_mutex_lock(mutex);
    store(place);
    pthread_mutex_unlock(mutex);
}

WAY(direct, store(place))
WAY(deep, dive(place, 9))
WAY(after_jump, if (!setjmp(jump)) leave(); store(place))
WAY(after_fiber, visit_fiber(); store(place))

// These differ from their decoys in nothing that a checked function's frame shows.
#define SAME_WAY(name, statement) \
    int name; \
    static void both_##name(void) { for (volatile int round = 0; round < 3; round++) { int *place = round < 2 ? &decoys[used++] : &name; statement; } }
SAME_WAY(called_back, (is_decoy(place) ? first_route : second_route)(place))
SAME_WAY(locked, store_holding(place))

static void write_direct(void) { if (BAD) direct = 2; } //~ data-race related.0.stack.2.function=culprit_direct
static void write_deep(void) { if (BAD) deep = 2; } //~ data-race related.0.stack.12.function=culprit_deep
static void write_after_jump(void) { if (BAD) after_jump = 2; } //~ data-race related.0.stack.2.function=culprit_after_jump
static void write_after_fiber(void) { if (BAD) after_fiber = 2; } //~ data-race related.0.stack.2.function=culprit_after_fiber
static void write_called_back(void) { if (BAD) called_back = 2; } //~ data-race related.0.stack.2.function=second_route
static void write_locked(void) { if (BAD) locked = 2; } //~ data-race 'related.0.message=the earlier write of 4 bytes by thread 6, which held `second`'

int main(void) {
    in_turn(both_direct, write_direct);
    in_turn(both_deep, write_deep);
    in_turn(both_after_jump, write_after_jump);
    in_turn(both_after_fiber, write_after_fiber);
    in_turn(both_called_back, write_called_back);
    in_turn(both_locked, write_locked);
}
