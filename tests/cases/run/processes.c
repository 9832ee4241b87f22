// Every way to start a process, while another thread allocates.
//@ modes: run
//@ opt: -O2
//@ flags: -pthread
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;
static _Atomic int is_done;

static void *churn(void *unused) {
    for (void *volatile block; !is_done; usleep(10)) block = malloc(100), free(block);
    return NULL;
}

static void show(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    printf("%d\n", WEXITSTATUS(status));
}

int main(int count, char **arguments) {
    if (count > 1) return atoi(arguments[1]);
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    pid_t child = fork();
    if (!child) _exit(!malloc(0) + 3);
    show(child);
    if (!(child = vfork())) execl("/proc/self/exe", "again", "4", NULL), _exit(1);
    show(child);
    posix_spawn(&child, arguments[0], NULL, NULL, (char *[]){"again", "5", NULL}, environ);
    show(child);
    printf("%d\n", posix_spawn(&child, "/no/such", NULL, NULL, arguments, environ));
    is_done = 1;
    pthread_join(thread, NULL);
}
