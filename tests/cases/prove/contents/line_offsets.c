// The start of each line is kept as an offset.
//@ modes: prove
#include <stdio.h>
int main(void) {
    char text[2000];
    size_t n = fread(text, 1, sizeof text, stdin), starts[100], lines = 0;
    for (size_t i = 0; i + !BAD < n && lines < 100; i++)
        if (text[i] == '\n') starts[lines++] = i + 1;
    while (lines > 0) putchar(text[starts[--lines]]); //~ out-of-bounds
}
