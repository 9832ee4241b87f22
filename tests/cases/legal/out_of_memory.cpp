//@ modes: cc run
#include <cstdio>
#include <new>
struct alignas(256) Wide { char bytes[300]; };
int main() {
    volatile std::size_t absurd = 1ul << 50;
    std::set_new_handler([] { std::puts("handler"), std::set_new_handler(nullptr); });
    try { char *volatile block = new char[absurd]; } catch (const std::bad_alloc &) { std::puts("caught"); }
    char *volatile none = new (std::nothrow) char[absurd];
    Wide *volatile wide = new Wide[2];
    std::printf("%d %d\n", none == nullptr, (int)((std::size_t)wide % 256));
    delete[] wide;
}
