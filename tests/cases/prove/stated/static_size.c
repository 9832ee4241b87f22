// `[static N]` is checked at each call, even if the function does not need it.
//@ modes: prove
int first(const int a[static 4]) { return a[0]; }
int main(void) {
    int a[4 - BAD] = {0};
    return first(a); //~ out-of-bounds
}
