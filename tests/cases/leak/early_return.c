// The line to fix is the jump that leaves the scope, not the closing brace.
#include <stdlib.h>
#include <string.h>

static volatile int fails = BAD;

static char *make(size_t size) {
    char *made = calloc(size, 1); //~ leak: 80 bytes in 2 blocks, lost when the last pointer went out of scope in `parse`
    return made;
}

static int parse(void) {
    char *scratch = make(40);
    for (int i = 0; i < 3; i++) {
        char word[8];
        strcpy(word, "key");
        if (fails)
            return -1; //~ lost
    }
    free(scratch);
    return 0;
}

int main(void) {
    parse();
    parse();
    for (int i = 0; i < 3; i++) {
        int *row = malloc(12); //~ leak: 12 bytes
        if (fails && i == 1)
            continue; //~ lost
        free(row);
    }
}
