// Arithmetic on null or around the address space, broken attributes, and a call through the wrong type.
#include <stddef.h>
#include <string.h>

static char buffer[8], *volatile sink;
static void takes_long(long *number) {}
__attribute__((nonnull)) static void wants(char *text) { sink = text; }

int main(int count, char **arguments) {
    char *volatile chosen = BAD ? NULL : buffer;
    char *start = chosen, *volatile none = NULL;
    sink = start + count; //~ undefined-behavior: 1 is added to a null pointer
    sink = none + (count - 1);
    sink = buffer + 4 + (BAD ? (size_t)-count : 1); //~ undefined-behavior: pointer arithmetic on
    wants(start); //~ null-dereference: argument 1 is null
    memcpy(chosen, "", count - 1); //~ null-dereference: argument 1 is null
    sink = __builtin_assume_aligned(BAD ? buffer + 1 + ((size_t)buffer & 1) : NULL, 2); //~ undefined-behavior: assumed to be a multiple of 2
    void (*volatile call)(int *) = (void (*)(int *))takes_long;
    if (BAD) call(NULL); //~ undefined-behavior: another type is called through `void (*)(int *)`
}
