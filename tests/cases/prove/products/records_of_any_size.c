// The size of a record comes from the input.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    size_t size = (unsigned char)getchar() + 1u, count = (unsigned char)getchar(), at = (unsigned char)getchar();
    char *records = malloc(size * count);
    if (!records) return 1;
    if (at < count + BAD) memset(records + at * size, 0, size); //~ out-of-bounds
    free(records);
}
