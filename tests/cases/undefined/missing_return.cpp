// There is no code to go on with, so the program ends.
//@ flags: -Wno-return-type
static int sign(int number) { //~? undefined-behavior: reached its end without one
    if (number > 0) return 1;
}

int main(int count, char **) { return sign(count - BAD) - 1; }
