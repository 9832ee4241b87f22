// A contract beside the code is assumed inside, and checked at each call.
//@ modes: prove
//@ stderr: fill(a: writes n * 4, n: int)
// memtether: fill(a: writes n * 4, n: int)
void fill(int *a, int n) { if (n > 0) a[0] = 0; }
int main(void) {
    int a[10];
    fill(a, 10 + BAD); //~ out-of-bounds
}
