// Each byte becomes at most two.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    char in[400];
    size_t n = fread(in, 1, sizeof in, stdin);
    char *out = malloc(2 * n + !BAD), *p = out;
    if (!out) return 1;
    for (size_t i = 0; i < n; i++) {
        if (in[i] == '"' || in[i] == '\\') *p++ = '\\';
        *p++ = in[i];
    }
    *p = 0; //~ out-of-bounds
    puts(out);
    free(out);
}
