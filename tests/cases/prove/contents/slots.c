// Each slot is null or owns a block.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
static int *slots[16];
int main(void) {
    for (int c; (c = getchar()) != EOF;) {
        int i = c & 15;
        if (c & 16) {
            free(slots[i]);
            if (!BAD) slots[i] = NULL;
        } else if (slots[i]) {
            ++*slots[i]; //~ use-after-free
        } else {
            slots[i] = calloc(1, sizeof(int));
        }
    }
    for (int i = 0; i < 16; i++) free(slots[i]);
}
