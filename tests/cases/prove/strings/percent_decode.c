// Two characters follow each percent sign.
//@ modes: prove
#include <ctype.h>
#include <stdio.h>
int main(void) {
    char in[100], out[100], *o = out;
    if (!fgets(in, sizeof in, stdin)) return 1;
    for (const char *p = in; *p; p++) { //~ out-of-bounds
        if (*p == '%' && (BAD || (isxdigit((unsigned char)p[1]) && isxdigit((unsigned char)p[2])))) *o++ = '?', p += 2;
        else *o++ = *p;
    }
    *o = 0;
    puts(out);
}
