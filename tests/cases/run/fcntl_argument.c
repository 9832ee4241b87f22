// The third argument counts only for a command that takes one.
//@ modes: run
#include <fcntl.h>
#include <stdlib.h>

int main(void) {
    int *volatile flags = malloc(sizeof *flags);
    fcntl(1, BAD ? F_SETFD : F_GETFD, *flags); //~ uninitialized
    free(flags);
}
