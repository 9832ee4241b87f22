// A pool says that what it hands out again is unwritten.
#include <stdio.h>

__attribute__((weak)) void __msan_allocated_memory(const volatile void *, size_t);
__attribute__((weak)) void __msan_unpoison(const volatile void *, size_t);

int pool[4] = {1, 2, 3, 4};

int main(int count, char **) {
    if (__msan_allocated_memory) {
        __msan_allocated_memory(pool, sizeof pool);
        __msan_unpoison(pool, BAD ? 4 : 8);
    }
    if (pool[count] == 2) //~ uninitialized block.name=pool
        puts("two");
}
