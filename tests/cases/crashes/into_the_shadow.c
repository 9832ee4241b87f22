// Natively nothing is mapped there, so the write must not go through.
//@ modes: cc run
int main(void) {
    int value = 0, *volatile pointer = BAD ? (int *)0x1234567890 : &value;
    *pointer = 0; //~ wild-access
    return value;
}
