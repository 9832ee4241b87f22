// Our handler and its stack pass for none, and are back once the program has restored what it saw.
//@ modes: cc run light
//@ variant: dynamic

//@ variant: static
//@ modes: cc
//@ flags: -static

#include <signal.h>
#include <stdio.h>
int main(void) {
    struct sigaction old, ignore = {.sa_handler = SIG_IGN};
    stack_t stack;
    sigaction(SIGSEGV, &ignore, &old), sigaction(SIGSEGV, &old, 0);
    sigaltstack(0, &stack), sigaltstack(&stack, 0);
    printf("%d %d %d %d\n", old.sa_handler == SIG_DFL, old.sa_flags, signal(SIGBUS, SIG_DFL) == SIG_DFL, stack.ss_flags);
    int *volatile pointer = BAD ? 0 : &stack.ss_flags;
    return *pointer & 1; //~ null-dereference
}
