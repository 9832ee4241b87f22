// The finding comes before the processor's own signal.
//@ snapshot
int average(int total, int count) {
    return total / count; //~ undefined-behavior: division of 12 by zero
}

int main(int count, char **arguments) {
    static volatile int items = !BAD;
    return average(12, items) != 12;
}
