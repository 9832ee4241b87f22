// GCC's attribute gives the size.
//@ modes: prove
__attribute__((access(write_only, 1, 2))) void clear(int *a, int n);
void clear(int *a, int n) {
    for (int i = 0; i < n + BAD; i++) a[i] = 0; //~ out-of-bounds
}
