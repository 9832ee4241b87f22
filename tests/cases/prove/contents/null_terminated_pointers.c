// An array of strings ends with a null pointer.
//@ modes: prove
#include <stdio.h>
int main(void) {
    const char *words[21];
    int n = 0;
    for (int c; n < 20 && (c = getchar()) != EOF;) words[n++] = c & 1 ? "odd" : "even";
    if (!BAD) words[n] = NULL;
    for (const char **word = words; *word; word++) puts(*word); //~ uninitialized
}
