// Blocks far larger than a page, in each segment.
#include <stdlib.h>
static char global[3 << 20];
__attribute__((noinline)) static void touch(char *start, long size) {
    for (long at = 0; at < size; at += 4099) start[at] = 1;
    start[size - 1] = 1;
}
int main(void) {
    char local[1 << 20], *heap = malloc(100 << 20), *volatile end;
    touch(local, sizeof local), touch(global, sizeof global), touch(heap, 100 << 20);
    end = local + sizeof local - 1;
    end[BAD] = 2; //~ out-of-bounds block.name=local
    end = global + sizeof global - 1;
    end[BAD] = 2; //~ out-of-bounds block.name=global
    end = heap + (100 << 20) - 1;
    end[BAD] = 2; //~ out-of-bounds block.segment=heap
    free(heap);
}
