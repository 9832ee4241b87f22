// A local is dead after its block, after its function, and after `longjmp` has left its function.
//@ clang: 19 22
#include <setjmp.h>
#include <stdio.h>
static jmp_buf back;
static int *volatile lent;
static volatile int lasting;
__attribute__((noinline)) static void lend(int jumps) {
    int local[4] = {1};
    lent = BAD ? local : (int *)&lasting;
    if (jumps) longjmp(back, 1);
}
__attribute__((noinline)) static int use_under_new_frame(void) {
    int cover[4] = {2}, *volatile seen = cover;
    return *lent + *seen * 0; //~ use-after-scope block.name=local
}
int main(int one, char **words) {
    int outer = 1, *pointer = &outer;
    {
        int inner = 1;
        if (BAD) pointer = &inner;
    }
    printf("%d\n", *pointer); //~ use-after-scope block.name=inner
    lend(0);
    lasting = use_under_new_frame();
    if (!setjmp(back)) lend(1);
    *lent = 3; //~ use-after-scope block.name=local
    {
        int row[one + 1];
        lent = BAD ? row : &outer;
    }
    *lent = 4; //~ use-after-scope block.name=row block.size=8
}
