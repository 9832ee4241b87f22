// Inline assembly is never part of a proof.
//@ modes: prove
//@ stderr: the prover does not model inline assembly
int main(void) {
    int a[2] = {0}, i = 1;
    if (BAD) __asm__("incl %0" : "+r"(i));
    return a[i]; //~ out-of-bounds certain=false
}
