// Constructors, destructors and virtual calls are followed.
//@ modes: prove
//@ flags: -fno-exceptions
#include <stdio.h>
struct Buffer {
    int *items;
    explicit Buffer(int n) : items(new int[n]()) {}
    virtual ~Buffer() { delete[] items; }
    virtual int at(int i) { return items[i]; } //~ out-of-bounds
};
int main() {
    Buffer buffer(8), *any = &buffer;
    return any->at(getchar() & (BAD ? 15 : 7));
}
