// `realloc` keeps what was written, and adds bytes that are not.
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **) {
    int *numbers = calloc(4, sizeof *numbers);
    numbers = realloc(numbers, 8 * sizeof *numbers); //~ allocated
    if (numbers[BAD ? 3 + count : 2 + count] == 0) //~ uninitialized
        puts("zero");
    free(numbers);
}
