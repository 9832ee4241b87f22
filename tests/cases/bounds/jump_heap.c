// An index that clears every gap and lands inside another live block.
#include <stdint.h>
#include <stdlib.h>
__attribute__((noinline)) static void set(long *row, long index) {
    row[index] = 7; //~ out-of-bounds block.size=80
}
int main(void) {
    long *mine = calloc(10, sizeof *mine), *other = calloc(5000, sizeof *other);
    set(mine, BAD ? (long)((uintptr_t)other - (uintptr_t)mine) / 8 + 3 : 9);
    free(mine), free(other);
}
