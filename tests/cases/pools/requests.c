// The requests that ask questions, and those that silence findings.
//@ modes: cc run
#include <assert.h>
#include <stdlib.h>
#include <valgrind/memcheck.h>

static void *volatile kept;

int main(void) {
    if (!RUNNING_ON_VALGRIND) return BAD;
    volatile char *block = kept = malloc(16);
    VALGRIND_DISABLE_ERROR_REPORTING;
    block[16];
    VALGRIND_ENABLE_ERROR_REPORTING;
    VALGRIND_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE(block + 17, 1);
    block[17];
    assert(VALGRIND_COUNT_ERRORS == 0);

    size_t first = VALGRIND_CHECK_MEM_IS_ADDRESSABLE(block, 16 + BAD); //~ out-of-bounds: just past the end
    assert(first == (BAD ? (size_t)block + 16 : 0) && VALGRIND_COUNT_ERRORS == BAD);

    unsigned long lost, possible, reachable, suppressed;
    VALGRIND_DO_QUICK_LEAK_CHECK;
    VALGRIND_COUNT_LEAKS(lost, possible, reachable, suppressed);
    assert(lost == 0 && reachable == 16);
}
