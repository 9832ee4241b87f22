// These calls reach the C library through a pointer, and from the system's C++ library.
//@ modes: cc run light
//@ opt: -O0
#include <cstdlib>
#include <cstring>
#include <sstream>

size_t (*measure)(const char *) = strlen;

int main() {
    char *name = static_cast<char *>(malloc(8));
    memcpy(name, BAD ? "eight of" : "seven o", 8);
    bool is_short = measure(name) < 8; //~ out-of-bounds blame=caller: `strlen` reads 9 bytes
    std::istringstream text("more than eight bytes");
    text.read(name, BAD ? 12 : 8); //~ out-of-bounds blame=caller block.size=8: writes 12 bytes
    free(name);
    return !is_short;
}
