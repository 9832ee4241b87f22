// On request: accessing a variable or a `new`ed object as another type.
//@ checks: default,type
#include <cstring>

struct Point { int x; float y; char name[8]; union { int i; float f; } either; };
double ratio = 2;
static volatile long sink;

__attribute__((noinline)) int peek(void *pointer) { return *(int *)pointer; } //~ undefined-behavior: a part of `struct Point` that is declared as `float`
__attribute__((noinline)) Point copy(Point point) { return point; }

int main() {
    float value = 1;
    int bits;
    memcpy(&bits, &value, sizeof bits);
    Point *point = new Point{};
    *point = copy(*point);
    sink = peek(&point->x) + peek(point->name) + peek(&point->either.f) + peek(&bits) + *(unsigned *)&bits + *(char *)&value;
#if BAD
    sink = *(int *)&value; //~ undefined-behavior: read of `int` from memory that is declared as `float`
    *(long *)&ratio = 0; //~ undefined-behavior: write of `long`
    sink = peek(&point->y);
#endif
    delete point;
}
