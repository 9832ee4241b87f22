// A constant table of next states.
//@ modes: prove
#include <stdio.h>
static const unsigned char next[4][3] = {{1, 0, 2}, {3, 1, 0}, {2, 2, BAD ? 4 : 3}, {0, 1, 2}};
static const char *const names[] = {"idle", "word", "number", "done"};
int main(void) {
    int state = 0;
    for (int c; (c = getchar()) != EOF;) state = next[state][c % 3]; //~ out-of-bounds
    puts(names[state]);
}
