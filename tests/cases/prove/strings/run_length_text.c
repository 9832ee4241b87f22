// Runs of equal characters are found by looking ahead.
//@ modes: prove
#include <stdio.h>
int main(void) {
    char text[80];
    if (!fgets(text, sizeof text, stdin)) return 1;
    for (size_t i = 0; text[i];) { //~ out-of-bounds
        size_t run = 1;
        while (text[i + run] == text[i]) run++;
        printf("%zu%c", run, text[i]);
        i += run + BAD;
    }
}
