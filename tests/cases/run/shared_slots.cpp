// Variables and temporaries of different sizes share their places in a frame.
//@ modes: run
#include <cstdio>
#include <cstring>
#include <string>

struct Large { char bytes[600]; };
static Large source = {"large"};
__attribute__((noinline)) static void show(const Large &large) { std::puts(large.bytes); }

int main(int count, char **) {
    show(Large(source));
    std::puts(std::string(count + 10, 'x').c_str());
    char small[40];
    std::memset(small, 0, count + 39);
    {
        char first[64];
        std::snprintf(first, sizeof first, "%d %d %d %d %d %d %d%s", count, 2, 3, 4, 5, 6, 7, small);
        std::puts(first);
    }
    {
        char second[256];
        std::memset(second, 0, count + 255);
        std::puts(second);
    }
}
