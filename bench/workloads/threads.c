// Each thread keeps a cache whose entries, of many sizes, are replaced all the time.
// Now and then a thread swaps an entry with a shared slot, so some are freed by a thread that did not allocate them.
#include "common.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { MAX_THREADS = 2, SLOTS = 1 << 15, STEPS = 2500000, SWAP_EVERY = 256 };

struct entry {
    char *key, *value;
    size_t size;
};

static _Atomic(struct entry *) shared;

static struct entry *new_entry(uint64_t *seed) {
    // Mostly small, with a long tail.
    size_t size = 8 + next_random(seed) % (next_random(seed) % 16 ? 120 : 2000);
    struct entry *entry = malloc(sizeof *entry);
    entry->key = strdup(&"a key of the cache, of some length"[size % 32]);
    entry->value = malloc(size);
    entry->size = size;
    memset(entry->value, 'v', size - 1);
    entry->value[size - 1] = 0;
    return entry;
}

static void free_entry(struct entry *entry) {
    if (!entry)
        return;
    free(entry->key);
    free(entry->value);
    free(entry);
}

static void *work(void *result) {
    uint64_t seed = *(uint64_t *)result, sum = 0;
    struct entry **cache = calloc(SLOTS, sizeof *cache);
    for (int step = 0; step < STEPS; step++) {
        struct entry **slot = &cache[next_random(&seed) % SLOTS], *old = *slot;
        if (old)
            sum += old->size + old->key[0] + old->value[old->size / 2];
        *slot = new_entry(&seed);
        free_entry(step % SWAP_EVERY ? old : atomic_exchange(&shared, old));
    }
    for (int slot = 0; slot < SLOTS; slot++)
        free_entry(cache[slot]);
    free(cache);
    *(uint64_t *)result = sum;
    return NULL;
}

int main(int argc, char **argv) {
    int count = argc == 2 ? atoi(argv[1]) : 0;
    REQUIRE(count >= 1 && count <= MAX_THREADS);
    pthread_t threads[MAX_THREADS];
    uint64_t results[MAX_THREADS] = {1, 2};
    for (int i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, &results[i]) == 0);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        printf("%llu\n", (unsigned long long)results[i]);
    }
    free_entry(shared);
}
