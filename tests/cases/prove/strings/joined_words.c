// Words are appended to a string that grows on the heap.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char word[64], *all = calloc(1, 1);
    while (all && scanf("%63s", word) == 1) {
        char *longer = realloc(all, strlen(all) + strlen(word) + 2 - BAD);
        if (!longer) break;
        all = longer;
        strcat(all, word);
        strcat(all, " "); //~ out-of-bounds
    }
    free(all);
}
