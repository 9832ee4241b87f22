// A local is dead once an exception has left its function. Very many exceptions leave nothing behind.
#include <cstdio>
#include <string>
static int *volatile lent, lasting;
__attribute__((noinline)) static void fail(int depth) {
    int local[2000];
    lent = BAD ? local : (int *)&lasting;
    if (depth) fail(depth - 1);
    throw depth;
}
int main() {
    for (int round = 0; round < 3000; round++) try { fail(2); } catch (int) {}
    *lent = 1; //~ use-after-scope block.name=local
    const char *text = "kept";
    if (BAD) text = std::string("short").c_str();
    std::printf("%c\n", *(const volatile char *)text); //~ use-after-scope
}
