// Code that was not rebuilt fills a recycled piece with just what it held before.
//@ unit: LIBRARY gcc shared
#include <stdlib.h>
#include <valgrind/memcheck.h>

void clear(long *piece);

#ifdef LIBRARY
void clear(long *piece) { *piece = 0; }
#else
int main(void) {
    long *piece = calloc(1, sizeof *piece);
    VALGRIND_MAKE_MEM_UNDEFINED(piece, sizeof *piece);
    clear(piece);
    if (*piece) abort();
    free(piece);
}
#endif
