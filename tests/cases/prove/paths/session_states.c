// A state variable says whether a block is live.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    enum { CLOSED, OPEN, BUSY } state = CLOSED;
    char *buffer;
    for (int c; (c = getchar()) != EOF;) switch (state) {
        case CLOSED:
            if (c == 'o' && (buffer = malloc(8))) state = OPEN;
            break;
        case OPEN:
            if (c == 'c') free(buffer), state = BAD ? BUSY : CLOSED;
            else state = BUSY;
            break;
        case BUSY:
            buffer[c & 7] = 1; //~ use-after-free
            state = OPEN;
        }
    if (state != CLOSED) free(buffer);
}
