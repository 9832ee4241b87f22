// Runs are expanded with memset while there is room.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char out[1000];
    size_t used = 0;
    for (int count; (count = getchar()) != EOF;) {
        if ((size_t)count > sizeof out - (BAD ? 0 : used)) break;
        memset(out + used, getchar(), count); //~ out-of-bounds
        used += count;
    }
    fwrite(out, 1, used, stdout);
}
