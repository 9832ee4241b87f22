// A process that never exits normally is asked by a signal.
//@ options: leak-signal=USR2 halt-on-error=yes
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) static void serve(void) {
    char *request = malloc(100); //~ leak
    if (!BAD) free(request);
}

int main(void) {
    serve();
    if (BAD) kill(getpid(), SIGUSR2), sleep(20);
    _exit(0);
}
