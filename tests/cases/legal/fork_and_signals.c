// Forks while other threads allocate and come and go, under a storm of signals whose handler has locals.
//@ modes: cc run
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
static atomic_int stop;
static _Thread_local char *volatile seen;
static void handle(int number) {
    char scratch[300], *saved = seen;
    seen = scratch;
    memset(seen, number, sizeof scratch);
    seen = saved;
}
static void *churn(void *unused) {
    for (int i = 0; i < 2000; i++) {
        char local[300];
        seen = local, seen[299] = 1;
        seen = malloc(i * 7 % 3000 + 1), seen[0] = 1;
        free(seen);
    }
    return unused;
}
static void *spawn(void *unused) {
    for (pthread_t thread; !stop; pthread_join(thread, 0)) pthread_create(&thread, 0, churn, 0);
    return unused;
}
int main(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_RESTART | SA_ONSTACK}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, spawn, 0);
    int failures = 0, status;
    for (int i = 0; i < 30; i++) {
        if (fork() == 0) churn(0), churn(0), _exit(0);
        failures += wait(&status) < 0 || status != 0;
    }
    stop = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    printf("%d\n", failures);
}
