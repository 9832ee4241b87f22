// A table is set to -1, and some entries to indices.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    signed char index_of[256];
    int counts[16] = {0};
    memset(index_of, -1, sizeof index_of);
    for (int i = 0; i < 16; i++) index_of[(unsigned char)"0123456789abcdef"[i]] = i;
    for (int c; (c = getchar()) != EOF;)
        if (BAD || index_of[c] >= 0) counts[index_of[c]]++; //~ out-of-bounds
}
