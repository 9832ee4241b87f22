// Without type information there is no check of classes, and the rest work.
//@ flags: -fno-rtti
//@ opt: -O1
struct Base { virtual int twice(int number) { return number * 2; } }; //~ undefined-behavior

int main() {
    Base base, *volatile object = &base;
    return object->twice(BAD ? 2000000000 : 0);
}
