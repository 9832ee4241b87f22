// One write is found when the memory is used again, and the other at exit.
//@ modes: light
#include <stdlib.h>

volatile char *volatile early, *volatile late;

int main(void) {
    early = malloc(3000);
    if (BAD)
        free((char *)early);
    early[1234] = 7;
    if (!BAD)
        free((char *)early);
    early = NULL;
    for (int round = 0; round < 20000; round++)
        free((char *)(late = malloc(3000))); //~? use-after-free block.size=3000: after it was freed
    late = calloc(1, 40); //~ use-after-free block.size=40: after it was freed
    free((char *)late);
    if (BAD)
        late[39] = 1;
}
