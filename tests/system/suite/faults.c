// Does the wrong thing that its argument, or its name, stands for.
#include <libgen.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *volatile block;
static int shared;

static void *bump(void *unused) {
    shared++;
    return unused;
}

static void lose(void) {
    block = malloc(48);
    block = 0;
}

int main(int argc, char **argv) {
    const char *fault = argc > 1 ? argv[1] : basename(argv[0]);
    if (strstr(fault, "fork") && fork() != 0) return wait(0) < 0;
    if (strstr(fault, "leak")) lose();
    block = malloc(8);
    if (strstr(fault, "write")) block[8] = 1;
    if (strstr(fault, "read")) shared = block[9];
    if (strstr(fault, "branch") && block[0] == 7) shared = 0;
    if (!strstr(fault, "keep")) free(block);
    if (strstr(fault, "twice")) free(block);
    if (strstr(fault, "race")) {
        pthread_t other;
        pthread_create(&other, 0, bump, 0);
        bump(0);
        pthread_join(other, 0);
    }
    if (strstr(fault, "crash")) *(volatile int *)0 = 1;
    return strstr(fault, "fail") ? 3 : 0;
}
