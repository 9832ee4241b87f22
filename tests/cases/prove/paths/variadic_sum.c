// A function takes as many arguments as its first one says.
//@ modes: prove
#include <stdarg.h>
#include <stdio.h>
static int sum(int count, ...) {
    va_list list;
    va_start(list, count);
    int total = 0;
    while (count-- > 0) total += va_arg(list, int); //~ out-of-bounds
    va_end(list);
    return total;
}
int main(void) { return sum(2 + BAD, 1, getchar()); }
