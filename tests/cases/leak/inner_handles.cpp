// C++ holds an array by its first element and an object by any base, so neither is possibly lost.
//@ modes: cc run
//@ options: leaks=possible
struct Left { virtual ~Left() {} };
struct Right { virtual ~Right() {} };
struct Both : Left, Right {};

Left *volatile array, *volatile empty;
Right *volatile base;

int main() {
    array = new Left[3];
    empty = new Left[0];
    base = new Both;
}
