//@ modes: cc run
int main(void) {
    int value = 0, *volatile pointer = BAD ? (int *)0x4141414141414140 : &value;
    return *pointer; //~ wild-access
}
