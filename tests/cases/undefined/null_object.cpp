// A method of a null object is one finding, although the method goes on to use it.
struct Counter {
    int count = 0;
    __attribute__((noinline)) int next() { return ++count; }
};

int main() {
    Counter counter, *volatile chosen = BAD ? nullptr : &counter;
    return chosen->next() - 1; //~ null-dereference: call of a method of `Counter` through a null pointer
}
