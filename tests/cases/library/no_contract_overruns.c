// Nothing is known of this library, so its overruns are found when the block is freed, or at exit.
//@ modes: cc light
//@ unit: PAINT gcc shared
#include <stdlib.h>

#ifdef PAINT
void poke(volatile char *row, long index) {
    row[index] = 0;
}
#else
void poke(char *row, long index);
char *kept;

int main(void) {
    char *freed = malloc(32);
    kept = malloc(100); //~ out-of-bounds: 1 byte before the start
    poke(freed, BAD ? 34 : 31);
    poke(kept, BAD ? -1 : 0);
    free(freed); //~ out-of-bounds block.size=32: 2 bytes past the end
}
#endif
