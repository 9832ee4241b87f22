// What <ctype.h> says of a character bounds it.
//@ modes: prove
#include <ctype.h>
#include <stdio.h>
int main(void) {
    int digits[10] = {0}, letters[BAD ? 25 : 26] = {0};
    for (int c; (c = getchar()) != EOF;) {
        if (isdigit(c)) digits[c - '0']++;
        else if (isalpha(c)) letters[tolower(c) - 'a']++; //~ out-of-bounds
    }
    return digits[0] + letters[0];
}
