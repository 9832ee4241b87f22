// Both ends of a heap block, for reads, writes and accesses that are only partly outside.
//@ modes: cc run
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    volatile int n = 10;
    int *volatile kept = calloc(n, sizeof(int)); //~ allocated
    int *values = kept;
    volatile int sink = values[n - 1 + BAD]; //~ out-of-bounds block.size=40: read of 4 bytes
    values = kept;
    values[n - 10 - BAD] = 1; //~ out-of-bounds: write of 4 bytes
    char *volatile bytes = malloc(11);
    uint64_t word = 1;
    memcpy(bytes + 3 + BAD, &word, 8); //~ out-of-bounds: write of 8 bytes
    free(bytes);
    free(values);
    return sink * 0;
}
