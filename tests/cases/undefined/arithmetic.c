// Each finding has the operands' values.
//@ clang: 19 22
#include <limits.h>
#include <stdio.h>

static volatile long sink;

int main(int count, char **arguments) {
    int big = BAD ? INT_MAX : 5, least = BAD ? INT_MIN : -5, width = BAD ? 32 : 3;
    sink = big + count; //~ undefined-behavior: 2147483647 + 1 overflows `int`
    sink = least - 2; //~ undefined-behavior: -2147483648 - 2 overflows `int`
    sink = -least; //~ undefined-behavior: the negation of -2147483648
    sink = 1u << width; //~ undefined-behavior: shift of 1 by 32, but `unsigned int` has 32 bits
    sink = 1L >> (BAD ? -count : 1); //~ undefined-behavior: shift of 1 by -1
    sink = big << 1; //~ undefined-behavior: 2147483647 << 1 overflows `int`
    sink = (BAD ? -3 : 3) << count; //~ undefined-behavior: left shift of the negative value -3
    __int128 wide = (__int128)count << (BAD ? 100 : 10);
    sink = wide * wide != 0; //~ undefined-behavior: 1267650600228229401496703205376 * 1267650600228229401496703205376
    sink = (short)(BAD ? 1e5f * count : 1); //~ undefined-behavior: 100000.0 does not fit in `short`
    sink = (unsigned)(BAD ? -2.5L * count : 1); //~ undefined-behavior: -2.5 does not fit in `unsigned int`
    sink = __builtin_clz(count - BAD); //~ undefined-behavior: `__builtin_clz` of zero
    union { char byte; _Bool truth; } both = {BAD ? 7 : 1};
    sink = both.truth; //~ undefined-behavior: read of 7, which is no value of `
    char row[count - BAD]; //~ undefined-behavior: has length 0
    sink = sizeof row;
}
