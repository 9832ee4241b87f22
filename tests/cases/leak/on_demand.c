// Each check reports only what is new since the last.
//@ status: 40
//@ options: error-exitcode=0
#include "../../../include/memtether.h"
#include <stdlib.h>

__attribute__((noinline)) static void serve(int loses) {
    char *request = malloc(100); //~ leak: 100 bytes in 1 block //~ leak: 200 bytes in 2 blocks
    if (!loses) free(request);
} //~ lost //~ lost

int main(void) {
    char *state = malloc(5);
    memtether_ignore_leak(malloc(6));
    serve(BAD);
    int first = memtether_check_leaks(), again = memtether_check_leaks();
    serve(BAD), serve(0), serve(BAD);
    int second = memtether_check_leaks();
    free(state);
    _Exit(10 * first + 100 * again + 30 * second);
}
