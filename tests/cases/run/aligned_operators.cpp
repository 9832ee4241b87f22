// `operator delete` must be told the alignment that `operator new` was.
//@ modes: run
//@ flags: -std=c++17
#include <new>
struct alignas(64) Wide { int value; };
template <class T> T *hide(T *pointer) { T *volatile copy = pointer; return copy; }

int main() {
    constexpr std::align_val_t line{64}, other{BAD ? 128 : 64};
    delete hide(new Wide);
    delete[] hide(new (std::nothrow) Wide[3]);
    void *plain = hide(operator new(8)), *aligned = hide(operator new(8, line)), *array = hide(operator new[](8, line));
    BAD ? operator delete(plain, line) : operator delete(plain); //~ mismatched-free: made with no alignment
    BAD ? operator delete(aligned) : operator delete(aligned, line); //~ mismatched-free: `delete` with no alignment
    operator delete[](array, other); //~ mismatched-free: an alignment of 128
}
