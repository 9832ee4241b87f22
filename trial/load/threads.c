// That many threads allocate at once, and free each other's blocks. Half of them are still there at exit.
#include "load.h"

static pthread_barrier_t together;
static _Atomic(char *) passed;
static atomic_size_t total;

static void *work(void *number) {
    uint64_t seed = (uintptr_t)number;
    char *texts[KEPT] = {0};
    for (int round = 0; round < 20; round++) {
        total += churn(texts, &seed, 500);
        free(atomic_exchange(&passed, new_text(&seed)));
        pthread_barrier_wait(&together);
    }
    while ((uintptr_t)number % 2)
        pause();
    free_all(texts);
    return NULL;
}

int main(int argc, char **argv) {
    size_t count = size_of_job(argc, argv);
    pthread_t threads[count];
    pthread_barrier_init(&together, NULL, count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (size_t i = 0; i < count; i += 2)
        pthread_join(threads[i], NULL);
    printf("%zu\n", (size_t)total);
}
