// `new (std::nothrow)` calls the new-handler and the program's own operator, and catches what they throw.
//@ modes: cc run light
//@ variant: standard

//@ variant: own
//@ flags: -DOWN

//@ variant: static
//@ modes: cc
//@ flags: -DOWN -static

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#ifdef OWN
void *operator new(std::size_t size) { return size > 1000 ? throw std::bad_alloc() : malloc(size); }
void operator delete(void *block) noexcept { free(block); }
#endif
struct alignas(64) Wide { char byte; };
static int calls;
int main() {
    volatile std::size_t absurd = 1ul << 50;
    char *volatile some = new (std::nothrow) char[5000];
    std::set_new_handler([] { if (++calls % 3 == 0) throw std::bad_alloc(); });
    void *volatile none = new (std::nothrow) char[absurd], *volatile wide = new (std::nothrow) Wide[absurd];
    std::printf("%d %d %d %d %d\n", !some, !none, !wide, calls, std::uncaught_exceptions() || std::current_exception());
    delete[] some;
}
