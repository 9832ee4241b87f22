// ASan's poison, in each kind of host.
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char global[256];

__attribute__((noinline)) static void in_place(void) {
    volatile char *block = malloc(100);
    block[0] = block[99] = 0;
    ASAN_POISON_MEMORY_REGION(block + 40, 20);
    block[BAD ? 50 : 60] = 1; //~ out-of-bounds: in a part of a 100-byte heap block that the program has poisoned
    free((void *)block);
}

#define POOL(name)                                                                                                     \
    __attribute__((noinline)) static void name(char *host, size_t size)
POOL(fill) { memset(host, 1, size); }

#define USE(host, size)                                                                                                \
    ASAN_POISON_MEMORY_REGION(host, size);                                                                             \
    ASAN_UNPOISON_MEMORY_REGION(host + 32, 21);                                                                        \
    fill(host + 32, 21);                                                                                               \
    ((volatile char *)host)[32 + 20 + BAD] = 1;                                                                        \
    ASAN_UNPOISON_MEMORY_REGION(host, size)

__attribute__((noinline)) static int peek(volatile char *piece) {
    return piece[3]; //~ use-after-free: at offset 3 of a 24-byte pool block
}

int main(void) {
    char local[128], *mapping = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    USE(global, sizeof global); //~ out-of-bounds: just past the end of a 21-byte pool block
    USE(local, sizeof local);   //~ out-of-bounds: 21-byte pool block
    USE(mapping, 1 << 20);      //~ out-of-bounds: 21-byte pool block
    in_place();

    ASAN_POISON_MEMORY_REGION(mapping, 1 << 20);
    ASAN_UNPOISON_MEMORY_REGION(mapping + 64, 24); //~ allocated
    if (!BAD) peek(mapping + 64);
    ASAN_POISON_MEMORY_REGION(mapping + 64, 24); //~ freed
    if (BAD) peek(mapping + 64);
}
