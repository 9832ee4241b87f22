// The operators that a program does not replace call those that it does.
//@ modes: cc run light
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>
static int calls;
void *operator new(std::size_t size) { return calls++, (char *)malloc(size + 16) + 16; }
void operator delete(void *block) noexcept { calls++, free((char *)block - 16); }
int main() {
    int *volatile many = new int[3], *volatile one = new (std::nothrow) int;
    delete[] many, delete one;
    std::string(100, 'x').append(100, 'y');
    std::printf("%d\n", calls >= 4);
}
