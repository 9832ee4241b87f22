// The attribute is checked at each call, even if the function does not need it.
//@ modes: prove
#include <stdio.h>
__attribute__((nonnull)) int first(const int *a) { return 0; }
int main(void) {
    int one = 1;
    return first(BAD && getchar() ? NULL : &one); //~ null-dereference
}
