// Pointers that are outside their blocks only while they are not used: 1-based, biased, in initialisers, made from
// integers, and made by code that was not rebuilt.
//@ modes: cc run
//@ unit: LIBRARY gcc
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
double *one_based(long count);
void copy_pointer(int **to, int **from);
#ifdef LIBRARY
double *one_based(long count) { return (double *)calloc(count, sizeof(double)) - 1; }
void copy_pointer(int **to, int **from) { *to = *from; }
#else
static int before[40], table[40], *volatile from_ten = table - 10;
__attribute__((noinline)) static void set(int *base, long index) { base[index]++; }
int main(void) {
    double *rows[3];
    for (int i = 0; i < 3; i++) rows[i] = one_based(4);
    for (int i = 0; i < 3; i++) for (volatile int j = 1; j <= 4; j++) rows[i][j] = j;
    for (int i = 0; i < 3; i++) free(rows[i] + 1);
    set(from_ten, 10), set(before, 38);
    int *block = calloc(8, sizeof *block), *other = calloc(8, sizeof *other), *biased, *copied;
    volatile long bias = (long)((uintptr_t)other - (uintptr_t)block) / 4 + 2;
    for (int round = 0; round < 3; round++) {
        set(block + bias, -bias), set(other + 2, 0);
        biased = block + bias;
        copy_pointer(&copied, &biased);
        set(copied, -bias), set(copied + 1, -bias);
        biased = other + 2;
        set(biased, 1);
        set((int *)((uintptr_t)block + 4 * (bias + 3)), -bias);
    }
    printf("%d %d %d %d\n", block[0], block[3], other[2], table[0]);
    free(block), free(other);
}
#endif
