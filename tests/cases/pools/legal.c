// Pool code that goes from piece to piece, and leaves poison behind in memory that is used again.
//@ modes: cc run
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

struct link {
    struct link *next;
};

static void *churn(void *seed) {
    enum { SLOT = 40, SLOTS = 64 };
    char *arena = malloc(SLOT * SLOTS), *held[SLOTS] = {0};
    struct link *unused = 0;
    for (int i = 0; i < SLOTS; i++) {
        struct link *link = (struct link *)(arena + i * SLOT);
        link->next = unused, unused = link;
    }
    VALGRIND_MAKE_MEM_NOACCESS(arena, SLOT * SLOTS);
    unsigned random = (size_t)seed;
    for (int step = 0; step < 3000; step++) {
        int index = rand_r(&random) % SLOTS, size = 1 + rand_r(&random) % SLOT;
        struct link *link = held[index] ? (struct link *)held[index] : unused;
        if (held[index]) {
            random += strlen(arena + (held[index] - arena));
            VALGRIND_FREELIKE_BLOCK(link, 0);
            VALGRIND_MAKE_MEM_UNDEFINED(link, sizeof *link);
            link->next = unused, unused = link, held[index] = 0;
            VALGRIND_MAKE_MEM_NOACCESS(link, sizeof *link);
        } else {
            VALGRIND_MAKE_MEM_DEFINED(link, sizeof *link);
            unused = link->next, held[index] = (char *)link;
            VALGRIND_MAKE_MEM_NOACCESS(link, sizeof *link);
            VALGRIND_MALLOCLIKE_BLOCK(link, size, 0, 0);
            memset(link, 'x', size - 1);
            held[index][size - 1] = 0;
        }
    }
    free(arena);
    return (void *)(size_t)random;
}

__attribute__((noinline)) static int with_local(int poisons) {
    char local[256];
    memset(local, 1, sizeof local);
    int sum = 0;
    for (int i = 0; i < 256; i++) sum += ((volatile char *)local)[i];
    if (poisons) VALGRIND_MAKE_MEM_NOACCESS(local, sizeof local);
    return sum;
}

int main(void) {
    pthread_t thread;
    void *other;
    pthread_create(&thread, 0, churn, (void *)2);
    printf("%p\n", churn((void *)1));
    pthread_join(thread, &other);

    long sum = (size_t)other;
    for (int i = 0; i < 3000; i++) sum += with_local(i % 3 == 0);

    char *block = calloc(64, 1);
    VALGRIND_MAKE_MEM_NOACCESS(block + 32, 32);
    block = realloc(block, 128);
    VALGRIND_MAKE_MEM_DEFINED(block, 64);
    sum += block[40];
    block[0] = 7;
    VALGRIND_MAKE_MEM_UNDEFINED(block, 64);
    VALGRIND_MAKE_MEM_DEFINED(block, 64);
    sum += block[0];
    VALGRIND_MALLOCLIKE_BLOCK(block, 128, 0, 0);
    free(block);
    VALGRIND_FREELIKE_BLOCK(block, 0);

    char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    VALGRIND_MAKE_MEM_NOACCESS(pages, 8192);
    mmap(pages, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    printf("%ld\n", sum + ((volatile char *)pages)[100]);
}
