// A new block is returned and never kept.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *describe(int number) {
    char *text = malloc(16); //~ leak: 16 bytes in 1 block, lost when a call's result was dropped
    snprintf(text, 16, "#%d", number);
    return text;
}

int main(void) {
#if BAD
    describe(1); //~ lost
    puts(strdup("only printed")); //~ leak: 13 bytes //~ lost
#else
    free(describe(1));
#endif
}
