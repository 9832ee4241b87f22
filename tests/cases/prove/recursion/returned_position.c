// Each call returns how far it got.
//@ modes: prove
#include <stdio.h>
static size_t skip(const unsigned char *data, size_t size, size_t at, int depth) {
    if (at >= size || depth > 50) return size;
    for (int children = data[at++]; children > 0 && at < size; children--) at = skip(data, size, at, depth + 1);
    return at + BAD;
}
int main(void) {
    unsigned char data[100];
    size_t size = fread(data, 1, sizeof data, stdin), end = skip(data, size, 0, 0);
    fwrite(data, 1, end, stdout); //~ out-of-bounds
}
