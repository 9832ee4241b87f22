// A finding in a handler of `quick_exit` still changes the status, and without one the program's own stands.
//@ modes: cc run light
#include <stdlib.h>

static void *volatile block;

static void finish(void) {
    free(block);
    if (BAD) free(block); //~ double-free
    block = NULL; // Or the call would be a tail call, which leaves no frame.
}

int main(void) {
    block = malloc(8);
    at_quick_exit(finish);
    quick_exit(BAD ? 0 : 3);
}
