// Locals that are kept off the real stack still count against its limit.
//@ modes: cc run
static char *volatile seen;
__attribute__((noinline)) static void descend(long depth) { //~? stack-overflow
    char buffer[100000];
    seen = buffer;
    seen[0] = 1;
    if (depth) descend(depth - 1);
    seen = buffer;
}
int main(void) { descend(BAD ? 1000 : 60); }
