//@ modes: cc run
int main(void) {
    int value = 0, *volatile pointer = BAD ? (int *)0x7123456789a0 : &value;
    *pointer = 0; //~ wild-access
    return value;
}
