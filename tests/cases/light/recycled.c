// Many sizes, freed in every order and by another thread, for long enough that slots are reused without a sweep.
//@ modes: light
//@ opt: -O1
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT = 4000 };
static _Atomic(unsigned *) kept[KEPT];

static void check_and_free(unsigned *block) {
    if (block && block[block[0] - 1] != block[1])
        abort();
    free(block);
}

static void *churn(void *first) {
    unsigned seed = (unsigned long)first;
    for (int step = 0; step < 200000; step++) {
        unsigned words = 3 + rand_r(&seed) % (step % 50 ? 40 : 5000), *block = malloc(words * sizeof *block);
        block[0] = words, block[1] = block[words - 1] = seed;
        check_and_free(atomic_exchange(&kept[rand_r(&seed) % KEPT], block));
        for (int index = 0; step % 20000 == 0 && index < KEPT; index++)
            check_and_free(atomic_exchange(&kept[index], NULL));
    }
    return NULL;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, churn, (void *)1);
    churn((void *)2);
    pthread_join(other, NULL);
    char *volatile name = strdup("name");
    if (!BAD)
        puts(name);
    free(name);
    free(strdup("other"));
    if (BAD)
        puts(name); //~ use-after-free block.size=5
}
