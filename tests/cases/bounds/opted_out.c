// `no_sanitize("address")` allows a deliberate over-read.
#include <stdlib.h>
__attribute__((no_sanitize("address"))) static long peek(const char *text) { return *(const volatile long *)text; }
int main(void) {
    char *text = calloc(3, 1);
    int first = peek(text) & 0xff;
    free(text);
    return first;
}
