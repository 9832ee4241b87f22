// Each part reads the element that the argument names. 3 is the last.
#include <stdio.h>
#include <stdlib.h>

extern "C" int from_archive(const int *, int), from_shared(const int *, int);

int main(int, char **argv) {
    int slot = atoi(argv[1]);
    int *row = new int[4]{0, 1, 2, 3};
    int first = from_archive(row, slot);
    int second = from_shared(row, slot);
    int third = row[slot];
    printf("%d %d %d\n", first, second, third);
    delete[] row;
}
