// That many forks, while other threads allocate, start and end. Each child allocates, and leaves by `exit` or `_exit`.
#include "load.h"
#include <sys/wait.h>

enum { WORKERS = 3 };

static atomic_bool is_over;
static atomic_size_t forks;

static void *brief(void *seed) {
    return new_text(seed);
}

// It does a fixed amount of work for each fork, so that the job does not grow as the forks get slower.
static void *work(void *number) {
    uint64_t seed = (uintptr_t)number;
    char *texts[KEPT] = {0};
    for (size_t done = 0; !is_over;) {
        if (done == forks) {
            usleep(100);
            continue;
        }
        churn(texts, &seed, 100);
        if (++done % 16 == 0) {
            pthread_t thread;
            void *text;
            REQUIRE(pthread_create(&thread, NULL, brief, &seed) == 0 && pthread_join(thread, &text) == 0);
            free(text);
        }
    }
    free_all(texts);
    return NULL;
}

static void be_child(uint64_t number) {
    char *texts[KEPT] = {0};
    uint64_t seed = number;
    churn(texts, &seed, 100);
    free_all(texts);
    (number % 16 ? _exit : exit)(0);
}

int main(int argc, char **argv) {
    size_t count = size_of_job(argc, argv), clean = 0;
    pthread_t threads[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    while (forks++ < count) {
        pid_t child = fork();
        if (child == 0)
            be_child(forks);
        int status;
        REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
        clean += status == 0;
    }
    is_over = 1;
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    printf("%zu\n", clean);
}
