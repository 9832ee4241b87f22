// A vector moves its elements, which are small and not aligned to words.
#include <cstdio>
#include <vector>

struct Point {
    int x, y;
    Point() : x(1) {
        if (!BAD)
            y = 2;
    }
};

int main(int count, char **) {
    std::vector<Point> points(3);
    points.push_back(Point());
    if (points[count].y) //~ uninitialized
        std::puts("y");
}
