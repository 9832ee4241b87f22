//@ modes: cc run
#include <cstdlib>
struct Base { int a; };
struct Derived : Base { long b[4]; };
struct Counted { ~Counted() { asm(""); } };
template <class T> T *hide(T *pointer) { T *volatile copy = pointer; return copy; }
int main() {
    int *one = hide(new int), *many = hide(new int[3]), *plain = hide((int *)malloc(4));
    Counted *counted = hide(new Counted[3]);
    Derived *derived = hide(new Derived);
    BAD ? free(one) : delete one; //~ mismatched-free
    BAD ? delete many : delete[] many; //~ mismatched-free
    BAD ? delete plain : free(plain); //~ mismatched-free
    BAD ? delete (Base *)derived : delete derived; //~ mismatched-free
    if (BAD) delete counted; //~ mismatched-free
    delete[] counted;
}
