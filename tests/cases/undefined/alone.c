// Without the address checks, clang's check of indices stands in. Forming a pointer is still no finding.
//@ checks: undefined
static int table[2][4], *volatile sink;

int main(int count, char **arguments) {
    sink = table[1] - count;
    return table[0][3 + BAD * count]; //~ out-of-bounds: index 4 is outside `int[4]`
}
