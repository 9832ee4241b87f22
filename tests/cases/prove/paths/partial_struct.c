// A struct is returned with a member that is set only on success.
//@ modes: prove
#include <stdbool.h>
#include <stdio.h>
struct result { bool ok; long value; const char *error; };
static struct result parse(int c) {
    struct result r;
    if ((r.ok = c >= '0')) r.value = c - '0';
    else r.error = "not a digit";
    return r;
}
int main(void) {
    struct result r = parse(getchar());
    if (r.ok) printf("%ld\n", r.value);
    if (BAD || !r.ok) puts(r.error); //~ uninitialized
}
