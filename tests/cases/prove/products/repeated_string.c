// A string is repeated some number of times.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char word[30];
    if (!fgets(word, sizeof word, stdin)) return 1;
    size_t length = strlen(word), times = (unsigned char)getchar();
    char *all = malloc(length * times + !BAD), *end = all;
    if (!all) return 1;
    for (size_t i = 0; i < times; i++, end += length) memcpy(end, word, length);
    *end = 0; //~ out-of-bounds
    puts(all);
    free(all);
}
