// Copying an unset member is no finding, and the report names where it began.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sample { char tag; long values[9]; } saved;

__attribute__((noinline)) static void keep(const struct sample *sample, size_t size) { memcpy(&saved, sample, size); }

int main(int count, char **) {
    struct sample *first = malloc(sizeof *first); //~ allocated
    first->tag = 1;
    for (int i = 0; i < (BAD ? 8 : 9); i++)
        first->values[i] = i;
    struct sample second = *first;
    keep(&second, count * sizeof second);
    struct sample *third = malloc(sizeof *third);
    *third = saved;
    third = realloc(third, 4000);
    if (third->values[7 + count] > 3) //~ uninitialized
        puts("large");
    free(first);
    free(third);
}
