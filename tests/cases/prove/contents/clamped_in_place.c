// One pass clamps each element, and the next uses them.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned char picks[80];
    int table[50] = {0};
    size_t n = fread(picks, 1, sizeof picks, stdin);
    for (size_t i = 0; i + BAD < n; i++) picks[i] %= 50;
    for (size_t i = 0; i < n; i++) table[picks[i]]++; //~ out-of-bounds
}
