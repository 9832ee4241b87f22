// A process that never exits normally is checked on an interval.
//@ opt: -O2
//@ options: leak-interval=1 halt-on-error=yes
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) static void serve(void) {
    char *request = malloc(100); //~ leak
    if (!BAD) free(request);
}

int main(void) {
    serve();
    if (BAD) sleep(20);
    _exit(0);
}
