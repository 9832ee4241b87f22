// A subscript past the size is wrong even within the capacity. Taking the address of the end is not.
//@ clang: 19 22
#include <array>
#include <cstdio>
#include <vector>
struct Holder { std::array<int, 3> values; int next; };
int main(int count, char **) {
    std::vector<int> values(20, 1), none;
    values.resize(10);
    int *volatile first = &none[0];
    long sum = &values[values.size()] - &values[0];
    for (int i = 0; i < 9 + count + BAD; i++)
        sum += values[i]; //~ out-of-bounds: 10
    Holder holder{};
    holder.values[1 + count + BAD] = 1; //~ out-of-bounds
    values.resize(1 - BAD);
    values.front() = 2; //~ out-of-bounds
    std::printf("%ld %d\n", sum, holder.next);
}
