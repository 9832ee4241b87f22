// The digits are counted, and then written from the end.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    unsigned value = (unsigned char)getchar() * 65537u, digits = 1;
    for (unsigned rest = value; rest >= 10; rest /= 10) digits++;
    char *text = malloc(digits + !BAD);
    if (!text) return 1;
    text[digits] = 0; //~ out-of-bounds
    while (digits-- > 0) text[digits] = '0' + value % 10, value /= 10;
    puts(text);
    free(text);
}
