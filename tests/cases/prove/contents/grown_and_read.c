// realloc keeps what was written, and no more.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t count = 0, capacity = 8;
    int *items = malloc(capacity * sizeof *items);
    if (!items) return 1;
    for (int c; count < 100000 && (c = getchar()) != EOF; items[count++] = c)
        if (count == capacity) {
            int *more = realloc(items, (capacity += capacity / 2) * sizeof *items);
            if (!more) break;
            items = more;
        }
    for (size_t i = 0; i < count + (BAD && count < 8); i++) putchar(items[i]); //~ uninitialized
    free(items);
}
