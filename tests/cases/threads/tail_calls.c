// Calls that must be jumps still take no stack.
//@ checks: thread
#include "turns.h"

long steps;
void odd(long count);
__attribute__((noinline)) void even(long count) { if (steps++, count) __attribute__((musttail)) return odd(count - 1); }
__attribute__((noinline)) void odd(long count) { if (steps++, count) __attribute__((musttail)) return even(count - 1); }

static void count(void) { even(5000000); }
static void idle(void) {}
int main(void) {
    together(count, idle);
    printf("%ld\n", steps);
}
