// Clang's own flags add and remove single checks.
//@ flags: -fwrapv -fno-sanitize=shift -fsanitize=undefined,implicit-conversion
//@ opt: -O1
static volatile int big = 2147483647, sink;

int main(void) {
    sink = big + 1;
    sink = big << 3;
    char small = BAD ? big : 0; //~ undefined-behavior: from `int` to `char` turns 2147483647 into -1
    sink = small;
}
