// Variable-length arrays and `alloca`, also in loops and by value.
#include <alloca.h>
#include <string.h>
struct packet { char bytes[40]; };
static char *volatile seen;
__attribute__((noinline)) static int last(struct packet packet, int index) {
    seen = packet.bytes;
    return seen[index]; //~ out-of-bounds block.size=40
}
int main(void) {
    for (volatile int n = 1; n < 3000; n++) {
        char row[n];
        seen = row;
        seen[n - 1 + (BAD && n == 77)] = 1; //~ out-of-bounds block.name=row block.size=77
        seen = alloca(n % 7 + 1);
        seen[-(BAD && n == 99)] = 1; //~ out-of-bounds block.size=2
    }
    return last((struct packet){{1}}, 39 + BAD);
}
