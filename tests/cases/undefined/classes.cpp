// A downcast must match the object's real class, through multiple and virtual bases.
//@ clang: 19 22
#include <sstream>

struct Shape { virtual ~Shape() {} int id = 0; };
struct Named { virtual ~Named() {} virtual int length() { return 1; } };
namespace geometry { struct Circle : Named, Shape { int radius = 2; }; }
struct Square : Shape { int side = 3; };
struct Shared : virtual Shape { int more = 4; };
static void *volatile sink;

int main() {
    geometry::Circle circle;
    Square square;
    Shared shared;
    Shape *volatile shapes[] = {&circle, &square, &shared};
    std::stringstream stream;
    stream << static_cast<geometry::Circle *>(shapes[0])->radius << shapes[2]->id << shared.more;
    sink = static_cast<Square *>(shapes[BAD ? 2 : 1]); //~ undefined-behavior: downcast to `Square`, but the object is
    long zeros[4] = {};
    Shape *volatile fake = BAD ? reinterpret_cast<Shape *>(zeros) : &square;
    fake->id = 5; //~ undefined-behavior: the memory holds no object with a vtable
}
