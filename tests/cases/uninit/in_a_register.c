// The optimiser would keep the variable in a register, and fold its unwritten value away.
#include <stdio.h>

int main(int count, char **) {
    int limit;
    if (count > (BAD ? 1 : 0))
        limit = count * 3;
    if (limit > 2) //~ uninitialized block.name=limit: `limit`, which was never written
        puts("large");
}
