// What is in scope at `exit` is not lost, even if the optimiser sees no further use for it. What was lost before is.
#include <cstdio>
#include <cstdlib>
#include <vector>

static void die(const char *why) {
    puts(why);
    exit(0);
}

__attribute__((noinline)) static void work() {
    void *volatile copies[64];
    void *block = malloc(72); //~ leak: 72 bytes
    for (int i = 0; i < 64; i++) copies[i] = block;
    if (!BAD) free(block);
}

int main(int count, char **) {
    std::vector<int> numbers(100 * count);
    char *name = (char *)calloc(10, 1);
    printf("%d %s\n", numbers[5], name);
    work();
    die("done");
}
