// Computed goto, tail calls, indirect functions, linker sections, tagged pointers, and measuring the stack.
//@ modes: cc run
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
static int seven(void) { return 7; }
static int (*choices[])(void) = {seven};
static volatile int choice;
static int (*choose(void))(void) { return choices[choice]; }
int chosen(void) __attribute__((ifunc("choose")));
__attribute__((section("plugins"), used)) static int first = 1, second = 2;
extern int __start_plugins[], __stop_plugins[];
static char *stack_base;
__attribute__((noinline)) static long depth(void) { char here; return (long)((uintptr_t)stack_base - (uintptr_t)&here); }
static int count(int *cells, int n) {
    int local[2] = {n}, *volatile seen = local;
    if (!*seen) return *cells;
    ++*cells;
    __attribute__((musttail)) return count(cells, n - 1);
}
int main(void) {
    char marker;
    stack_base = &marker;
    static void *const labels[] = {&&add, &&done};
    int *program = calloc(4, sizeof *program), *at = program, sum = chosen();
    program[3] = 1;
add:
    sum++;
    goto *labels[*at++];
done:
    for (int *plugin = __start_plugins; plugin < __stop_plugins; plugin++) sum += *plugin;
    char *volatile tagged = (char *)program + (0x5aull << 56);
    sum += ((int *)(tagged - (0x5aull << 56)))[3];
    printf("%d %d %d\n", sum, count(program, 100000), depth() > 0 && depth() < 4096);
    free(program);
}
