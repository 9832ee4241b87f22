// A finding shows in the status even when the exit handlers are skipped, but not in a child that has none of its own.
//@ options: error-exitcode=9
//@ status: 9
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    volatile char *block = malloc(1);
    block[BAD] = 1; //~ out-of-bounds
    int status;
    if (fork() == 0) _exit(0);
    wait(&status);
    if (status != 0 || wait(&status) != -1) abort();
    _exit(0);
}
