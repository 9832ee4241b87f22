// The function must keep to its contract, and no more is inferred.
//@ modes: prove
//@ contracts: last(a: reads n, n: int) -> int; requires n > 0
int last(const char *a, int n) { return a[n - !BAD]; } //~ out-of-bounds
