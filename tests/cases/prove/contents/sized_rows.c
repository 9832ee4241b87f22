// Each element of an array has a buffer and its length.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
struct row { unsigned char *bytes; size_t length; };
int main(void) {
    struct row rows[50];
    int count = 0, sum = 0;
    for (int length; count < 50 && (length = getchar()) > 0; count++) {
        if (!(rows[count].bytes = calloc(length, 1))) break;
        rows[count].length = length + BAD;
    }
    for (int i = 0; i < count; i++) {
        sum += rows[i].bytes[rows[i].length - 1]; //~ out-of-bounds
        free(rows[i].bytes);
    }
    return sum & 1;
}
