// A process that never exits normally is asked by a signal.
//@ options: leak-signal=USR2 halt-on-error=yes
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) static void serve(int frees) {
    char *request = malloc(100); //~ leak
    if (frees) free(request);
}

int main(void) {
    serve(!BAD);
    // A stale word in the frame of a call that waits may hide the latest request.
    serve(1);
    if (BAD) kill(getpid(), SIGUSR2), sleep(20);
    _exit(0);
}
