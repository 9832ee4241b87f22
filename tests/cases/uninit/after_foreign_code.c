// A word that a library has left alone is still found.
//@ unit: FOREIGN gcc
#ifdef FOREIGN
void fill(int *numbers, int count) {
    for (int i = 0; i < count; i++)
        numbers[i] = i;
}
#else
#include <stdio.h>

void fill(int *numbers, int count);

int main(int count, char **) {
    int numbers[10];
    fill(numbers, BAD ? 9 : 10);
    if (numbers[8 + count] > 3) //~ uninitialized block.name=numbers
        puts("large");
}
#endif
