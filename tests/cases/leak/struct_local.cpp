// A local struct holds the last pointer, and so does a member that a destructor forgets.
#include <cstdlib>
#include <string>

struct Buffer { long size; char *bytes; };

static void open_buffer(Buffer *buffer) {
    char *bytes = (char *)malloc(33); //~ leak: 33 bytes
    *buffer = {33, bytes};
}

class Image {
    std::string name = "a name that is too long to be kept inline";
    int *pixels = new int[100]; //~ leak: 400 bytes

  public:
    ~Image() { if (!BAD) delete[] pixels; }
};

int main() {
    {
        Buffer buffer;
        open_buffer(&buffer);
        if (!BAD) free(buffer.bytes);
    } //~ lost
    {
        Image image;
    } //~ lost
}
