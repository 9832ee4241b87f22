// A static arena, whose allocator is inlined into its user.
//@ modes: cc run
#include <valgrind/memcheck.h>

static char arena[1024] __attribute__((aligned(16)));
static int used;

#define TAKE(piece, size)                                                                                              \
    volatile char *volatile piece = arena + used + 16;                                                                 \
    used += 80;                                                                                                        \
    VALGRIND_MALLOCLIKE_BLOCK(piece, size, 16, 1)

__attribute__((noinline)) static void lose(void) {
    TAKE(piece, 33); //~ leak: 33 bytes
    if (!BAD) VALGRIND_FREELIKE_BLOCK(piece, 16);
    piece = 0;
}

__attribute__((noinline)) static void scrub(void) {
    volatile char stack[512];
    for (int i = 0; i < 512; i++) stack[i] = 0;
}

int main(void) {
    TAKE(piece, 20);
    arena[16 + (BAD ? 20 : 19)] = 1; //~ out-of-bounds: just past the end of a 20-byte pool block
    VALGRIND_RESIZEINPLACE_BLOCK(piece, 20, 30, 16);
    piece[BAD ? 30 : 29] = 1; //~ out-of-bounds: 30-byte pool block
    if (BAD) VALGRIND_FREELIKE_BLOCK(piece + 1, 16); //~ invalid-free: 1 byte past the start
    VALGRIND_FREELIKE_BLOCK(piece, 16);
    if (BAD) piece[0]; //~ use-after-free
    lose();
    scrub();
}
