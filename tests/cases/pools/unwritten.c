// Requests make a recycled piece unwritten, and written again, and ask which it is.
//@ modes: cc run
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>

int main(void) {
    volatile int *piece = calloc(8, sizeof *piece);
    VALGRIND_MAKE_MEM_UNDEFINED(piece, 8 * sizeof *piece);
    piece[0] = piece[1] = 0;
    if (piece[1 + BAD]) puts("set"); //~ uninitialized
    VALGRIND_CHECK_MEM_IS_DEFINED(piece, (2 + 2 * BAD) * sizeof *piece); //~ uninitialized
    free((void *)piece);

    volatile int *fresh = malloc(sizeof *fresh);
    VALGRIND_MAKE_MEM_DEFINED(fresh, sizeof *fresh);
    if (*fresh == 12345) fflush(stdout);
    free((void *)fresh);
}
