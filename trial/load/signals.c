// That many queued signals, and a fast timer's too, fall on threads that allocate. Handlers nest, and call the C library.
#include "load.h"
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/time.h>

enum { WORKERS = 2, MOST_PENDING = 64 };

static size_t count;
static atomic_size_t handled, total;

static void handle(int signal, siginfo_t *information, void *context) {
    (void)context;
    char name[32], *volatile copy = name;
    strcpy(copy, signal == SIGALRM ? "timer" : "queued");
    REQUIRE(strlen(copy) == (signal == SIGALRM ? 5 : 6));
    if (signal != SIGALRM) {
        total += information->si_value.sival_int;
        handled++;
    }
}

static void *work(void *number) {
    uint64_t seed = (uintptr_t)number;
    char *texts[KEPT] = {0};
    while (handled < count) {
        churn(texts, &seed, 100);
        sched_yield();
    }
    free_all(texts);
    return NULL;
}

int main(int argc, char **argv) {
    count = size_of_job(argc, argv);
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGRTMIN, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    pthread_t threads[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (size_t sent = 0; sent < count; sent++) {
        while (sent - handled >= MOST_PENDING)
            sched_yield();
        REQUIRE(pthread_sigqueue(threads[sent % WORKERS], SIGRTMIN, (union sigval){.sival_int = sent % 1000}) == 0);
    }
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    printf("%zu\n", (size_t)total);
}
