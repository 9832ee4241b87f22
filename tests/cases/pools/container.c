// A container's spare room, as it grows and shrinks.
#include <assert.h>
#include <sanitizer/common_interface_defs.h>
#include <stdlib.h>

enum { ROOM = 100 };
static int *elements, length = ROOM;

__attribute__((noinline)) static void resize(int new_length) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_annotate_contiguous_container(elements, elements + ROOM, elements + length, elements + new_length);
    assert(__sanitizer_verify_contiguous_container(elements, elements + new_length, elements + ROOM));
#endif
    length = new_length;
}

__attribute__((noinline)) static int sum(int count) {
    int total = 0;
    for (int i = 0; i < count; i++) total += ((volatile int *)elements)[i]; //~ out-of-bounds: poisoned
    return total;
}

int main(void) {
    elements = calloc(ROOM, sizeof *elements);
    resize(0);
    while (length < 41) {
        resize(length + 1);
        elements[length - 1] = 1;
    }
    ((volatile int *)elements)[length - 1 + BAD] = 1; //~ out-of-bounds: poisoned
    resize(7);
    int total = sum(7 + BAD);
    free(elements);
    return total;
}
