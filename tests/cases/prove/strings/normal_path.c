// Dots are taken out of a path, in place.
//@ modes: prove
#include <stdio.h>
int main(void) {
    char path[256];
    if (!fgets(path, sizeof path, stdin)) return 0;
    char *out = path;
    for (const char *in = path; *in;) {
        if (in[0] == '.' && in[1] == '.' && in[2] == '/') {
            in += 3;
            while ((BAD || out > path) && *--out != '/') {} //~ out-of-bounds
        } else *out++ = *in++;
    }
    *out = 0;
    puts(path);
}
