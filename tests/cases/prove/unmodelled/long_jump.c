// A second return from `setjmp` is not followed.
//@ modes: prove
//@ stderr: the prover does not model a call to `_setjmp`
#include <setjmp.h>
#include <stdlib.h>
int main(void) {
    jmp_buf back;
    char *volatile p = malloc(1);
    if (BAD && setjmp(back)) return *p; //~ null-dereference certain=false
    free(p);
    if (BAD) longjmp(back, 1);
}
