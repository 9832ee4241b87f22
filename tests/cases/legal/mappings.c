// Reserving and committing, trimming for alignment, a ring mapped twice, and the end of one mapping at the next.
//@ modes: cc run
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
__attribute__((noinline)) static int last_before(volatile char *end, int back) { return end[-back]; }
int main(void) {
    char *reserved = mmap(0, 64 * PAGE, PROT_NONE, ANONYMOUS, -1, 0);
    char *aligned = (char *)(((uintptr_t)reserved + 16 * PAGE) & -(16 * PAGE));
    munmap(reserved, aligned - reserved), munmap(aligned + 16 * PAGE, reserved + 48 * PAGE - aligned);
    int file = memfd_create("ring", 0), sum = ftruncate(file, PAGE);
    for (int i = 0; i < 2; i++) mmap(aligned + i * PAGE, PAGE, RW, MAP_SHARED | MAP_FIXED, file, 0);
    for (int i = 0; i < 2 * PAGE; i++) sum += ((volatile char *)aligned)[i]++;
    char *grown = mmap(aligned + 16 * PAGE, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0);
    aligned[16 * PAGE + sum * 0] = 1;
    sum += *grown;
    char *pages[8];
    for (int i = 0; i < 8; i++) pages[i] = mmap(0, PAGE, PROT_READ, MAP_SHARED, file, 0);
    for (int i = 0; i < 8; i++) sum += last_before(pages[i] + PAGE, 1);
    munmap(aligned, 17 * PAGE);
    printf("%d\n", sum);
}
