// strncat is told how much room is left.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char all[100] = "", word[30];
    while (fgets(word, sizeof word, stdin)) strncat(all, word, sizeof all - strlen(all) - !BAD); //~ out-of-bounds
    puts(all);
}
