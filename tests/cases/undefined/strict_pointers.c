// On request: forming a pointer outside its block, and comparing or subtracting pointers into different blocks.
//@ checks: default,pointer-range,pointer-pair
//@ flags: -w
#include <stdint.h>
#include <stdlib.h>

int table[4], *volatile sink;
static volatile long number;

int main(int count, char **arguments) {
    int local[3] = {0}, *heap = calloc(5, sizeof *heap), one = 1, two = 2;
    sink = heap - BAD; //~ undefined-behavior: 4 bytes before the start of a block of 20 bytes
    sink = local + 3 + BAD * count; //~ undefined-behavior: 4 bytes past the end of `local`
    sink = table - BAD; //~ undefined-behavior: before the start of `table`
    int *other = BAD ? local : heap + 5;
    number = heap < other; //~ undefined-behavior: ordering of pointers into different blocks
    number = &one - (BAD ? &two : &one); //~ undefined-behavior: subtraction of pointers into different blocks: `one` and `two`
    number = (uintptr_t)heap - (uintptr_t)local + (heap == local);
    free(heap);
    sink = NULL;
}
