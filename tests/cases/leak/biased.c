// The only pointer is far outside its block, and still leads back to it.
#include <stdlib.h>

int *by_year;

int main(int count, char **arguments) {
    by_year = (int *)calloc(10, sizeof(int)) - 1990 * count;
    return by_year[1995];
}
