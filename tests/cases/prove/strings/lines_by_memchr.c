// Lines are found in a buffer that has no terminator.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char data[900];
    const char *p = data, *end = data + fread(data, 1, sizeof data, stdin);
    while (p < end) {
        const char *stop = memchr(p, '\n', end - p + BAD); //~ out-of-bounds
        if (!stop) stop = end;
        printf("%.*s\n", (int)(stop - p), p);
        p = stop + 1;
    }
}
