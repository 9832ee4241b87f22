// Valgrind's MEMPOOL requests make each piece a block with its own history.
//@ modes: cc run
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>

enum { ROOM = 4096, GAP = 8 };
struct pool {
    char *memory;
    size_t used;
};

__attribute__((noinline)) static char *take(struct pool *pool, size_t size) {
    char *piece = pool->memory + pool->used + GAP;
    pool->used += (size + 2 * GAP + 7) / 8 * 8;
    VALGRIND_MEMPOOL_ALLOC(pool, piece, size); //~ allocated
    return piece;
}

__attribute__((noinline)) static void give(struct pool *pool, char *piece) {
    VALGRIND_MEMPOOL_FREE(pool, piece); //~ freed //~ double-free
}

__attribute__((noinline)) static void poke(volatile char *piece, int index) {
    piece[index] = 1; //~ out-of-bounds block.segment=pool: just past the end of a 10-byte pool block
}

int main(int argc, char **argv) {
    struct pool pool = {malloc(ROOM), 0};
    VALGRIND_MAKE_MEM_NOACCESS(pool.memory, ROOM);
    VALGRIND_CREATE_MEMPOOL(&pool, GAP, 1);
    char *first = take(&pool, 10), *second = take(&pool, 40), *third = take(&pool, 24);
    poke(first, BAD ? 10 : 9);
    ((volatile char *)second)[BAD ? -1 : 0] = 1;  //~ out-of-bounds: 1 byte before the start of a 40-byte pool block
    memset(third, 0, 23 + argc + BAD);            //~ out-of-bounds: 24-byte pool block
    give(&pool, second);
    if (BAD) {
        ((volatile char *)second)[4] = 1; //~ use-after-free: at offset 4 of a 40-byte pool block
        give(&pool, second);
    }
    VALGRIND_DESTROY_MEMPOOL(&pool);
    if (BAD) *(volatile char *)third; //~ use-after-free: 24-byte pool block
    free(pool.memory);
}
