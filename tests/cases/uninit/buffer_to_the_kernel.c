// The padding of a message would leave the process.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct message { char kind; long length; };

int main(void) {
    struct message message;
    if (!BAD)
        memset(&message, 0, sizeof message);
    message.kind = 1;
    message.length = 2;
    int sink = open("/dev/null", O_WRONLY);
    return write(sink, &message, sizeof message) < 0; //~ uninitialized block.name=message: from byte 1
}
