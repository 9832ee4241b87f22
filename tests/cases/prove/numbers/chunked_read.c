// read fills what is left of a buffer.
//@ modes: prove
#include <stdio.h>
#include <unistd.h>
int main(void) {
    char buffer[700];
    size_t have = 0;
    while (have < sizeof buffer) {
        ssize_t got = read(0, buffer + have, sizeof buffer - (BAD ? 0 : have)); //~ out-of-bounds
        if (got <= 0) break;
        have += got;
    }
    for (size_t done = 0; done < have;) {
        size_t step = have - done < 64 ? have - done : 64;
        fwrite(buffer + done, 1, step, stdout);
        done += step;
    }
}
