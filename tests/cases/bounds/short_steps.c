// Short steps up from a pointer skip the check of the lower end, unless the pointer is below its block.
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) static int letter(int *table, unsigned char code) {
    return table[code]; //~ out-of-bounds: before the start
}
__attribute__((noinline)) static int walk(int *one, int *other, int count) {
    int sum = 0;
    for (int *at = count % 2 ? one + 90 : other + 1; count--; at++) {
        fflush(stdout);
        sum += *at; //~ out-of-bounds: before the start
    }
    return sum;
}
int main(int one, char **words) {
    int *letters = calloc(26, sizeof(int)), *volatile table = letters - 'a';
    int sum = letter(table, 'a' - BAD * one) + letter(table, 'z');
    printf("%d\n", sum + walk(table + 7 - BAD, letters, 2 + one));
    free(letters);
}
