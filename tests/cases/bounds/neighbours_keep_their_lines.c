// One comparison covers all three members, and its slow path lies outside the function.
#include <stdlib.h>
struct three { volatile long first, second, third; };
__attribute__((noinline)) static void fill(struct three *all) {
    all->first = 1;
    all->second = 2; //~ out-of-bounds
    all->third = 3;  //~ out-of-bounds
}
int main(void) {
    struct three *all = malloc(BAD ? sizeof(long) : sizeof *all);
    fill(all);
    free(all);
}
