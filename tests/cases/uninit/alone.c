// The check needs no other.
//@ checks: uninit
#include <stdio.h>
#include <string.h>

int main(int count, char **) {
    char first[40], second[40];
    memset(first, 'a', (BAD ? 20 : 40) * count);
    memset(second, 'a', sizeof second);
    printf("%d\n", memcmp(first, second, 40 * count) == 0); //~ uninitialized block.name=first: from byte 20
}
