// One finding, although the access then crashes too.
//@ modes: cc run
struct entry { char name[40]; int value; };
int main(void) {
    struct entry entry = {0}, *volatile found = BAD ? 0 : &entry;
    return found->value; //~ null-dereference: read of 4 bytes
}
