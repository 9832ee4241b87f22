// Foreign code, assembly and the kernel write every value of a byte, and so each of the fill pattern's.
//@ unit: FOREIGN gcc
#ifdef FOREIGN
void put(unsigned char *byte, int value) { *byte = value; }
void with_block(unsigned char *(*make)(void), void (*use)(unsigned char *), int value) {
    unsigned char *block = make();
    *block = value;
    use(block);
}
#else
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void put(unsigned char *byte, int value);
void with_block(unsigned char *(*make)(void), void (*use)(unsigned char *), int value);

static unsigned char *make(void) { return malloc(16); }

static void use(unsigned char *block) {
    if (*block % 16 == 3)
        puts("three");
    free(block);
}

int main(void) {
    int ends[2];
    if (pipe(ends))
        return 1;
    for (int value = 0; value < 256; value++) {
        unsigned char local[16], *block = make();
        put(block, value);
        use(block);
        put(local, value);
        if (local[0] > 250)
            puts("large");
        with_block(make, use, value);
        block = make();
        __asm__ volatile("movb %b1, (%0)" : : "r"(block), "r"(value) : "memory");
        use(block);
    }
    for (int value = 0; value < 256; value++) {
        unsigned char *block = make();
        if (write(ends[1], &value, 1) != 1 || syscall(SYS_read, ends[0], block, 1) != 1)
            return 1;
        use(block);
    }
}
#endif
