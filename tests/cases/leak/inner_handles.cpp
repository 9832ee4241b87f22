// C++ holds an array by its first element and an object by any base, so neither is possibly lost.
//@ modes: cc run
//@ options: leaks=possible
struct Left { virtual ~Left() {} };
struct Right { virtual ~Right() {} };
struct Both : Left, Right {};

Left *volatile array;
Right *volatile base;

int main() {
    array = new Left[3];
    base = new Both;
}
