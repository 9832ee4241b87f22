// A product is checked by a division.
//@ modes: prove
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    uint32_t sizes[2];
    if (fread(sizes, sizeof sizes, 1, stdin) != 1) return 1;
    uint32_t count = sizes[0], size = sizes[1];
    if (count == 0 || size == 0 || (!BAD && count > UINT32_MAX / size)) return 1;
    char *items = malloc(count * size);
    if (items) items[(size_t)(count - 1) * size] = 0; //~ out-of-bounds
    free(items);
}
