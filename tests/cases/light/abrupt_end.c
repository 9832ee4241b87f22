// No exit handler runs, and the broken fence is still found.
//@ modes: light
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    volatile char *row = malloc(20); //~ out-of-bounds: just past the end
    row[BAD ? 20 : 19] = 0;
    _exit(0);
}
