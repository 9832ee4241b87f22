// LeakSanitizer's calls work.
//@ flags: -w
#include <stdlib.h>

__attribute__((weak)) void __lsan_disable(void), __lsan_enable(void), __lsan_ignore_object(const void *);
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

__attribute__((noinline)) static void lose(void) {
    __lsan_disable();
    malloc(1);
    __lsan_enable();
    void **ignored = malloc(8);
    *ignored = malloc(2);
    __lsan_ignore_object(ignored);
    if (BAD) malloc(3); //~ leak: 3 bytes
}

int main(void) {
    if (!__lsan_disable) return 0;
    lose();
    _Exit(__lsan_do_recoverable_leak_check());
}
