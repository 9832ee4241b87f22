// A value may be passed and returned unwritten. It is the use that counts.
#include <stdio.h>

struct pair { int first, second; };

__attribute__((noinline)) static struct pair make(int has_second) {
    struct pair made;
    made.first = 1;
    if (has_second)
        made.second = 2;
    return made;
}

__attribute__((noinline)) static int twice(int value) { return 2 * value; }

int main(int count, char **) {
    struct pair pair = make(count > 1);
    int doubled = twice(BAD ? pair.second : pair.first);
    if (doubled > 1) //~ uninitialized
        puts("large");
}
