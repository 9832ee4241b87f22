// One build finds a race and a bad access, and takes ThreadSanitizer's annotations.
//@ checks: address,uninit,leak,undefined,thread
#include "turns.h"

void __tsan_acquire(void *) __attribute__((weak)), __tsan_release(void *) __attribute__((weak));
int *volatile numbers, excused;

__attribute__((no_sanitize("thread"))) static void excuse(void) { excused++; }

static void first(void) {
    numbers[0] = 1;
    if (__tsan_release) __tsan_release(numbers);
    excuse();
}
static void second(void) {
    if (!BAD && __tsan_acquire) __tsan_acquire(numbers);
    numbers[0] = 2; //~ data-race
    numbers[BAD ? 4 : 3] = 3; //~ out-of-bounds
    excuse();
}
int main(void) {
    numbers = malloc(4 * sizeof(int));
    in_turn(first, second);
    free(numbers);
}
