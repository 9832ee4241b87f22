// Races are exact to the byte, in every segment, and in library calls and releases.
//@ modes: cc threads
//@ checks: thread
#include "turns.h"
#include <string.h>

volatile char bytes[8];
char text[64] = "some text", *volatile freed, *volatile block;
int *volatile local;
volatile size_t length = 40;

static void first(void) {
    bytes[2] = 1;
    block[20] = 1;
    *local = 1;
    text[3] = 'E';
    freed[100] = 1;
}
static void second(void) {
    bytes[BAD ? 2 : 3] = 2; //~ data-race: write of 1 byte in `bytes`
    memset(block + (BAD ? 0 : 21), 0, length); //~ data-race block.segment=heap: write of 40 bytes in a 64-byte heap block
    local[BAD ? 0 : 1] = 2; //~ data-race
    printf("%zu\n", strlen(text + (BAD ? 0 : 4))); //~ data-race: `text`
    if (BAD) free(freed); //~ data-race: release of a 200-byte heap block
}
int main(void) {
    int numbers[2];
    local = numbers;
    block = malloc(64);
    freed = malloc(200);
    in_turn(first, second);
}
