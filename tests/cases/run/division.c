//@ modes: run
int main(void) {
    volatile int count = !BAD, total = 0;
    return total / count; //~ undefined-behavior: division by zero
}
