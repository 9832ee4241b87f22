// A heap of that many megabytes, in blocks of up to 64 MB and one of four fifths of it all. A quarter of each is
// written. That one and half of the others are then replaced, and all are still held at exit.
#include "load.h"

static struct block {
    struct block *next;
    size_t size;
    char *bytes;
} *blocks;

static void fill(struct block *block) {
    REQUIRE(block->bytes = malloc(block->size));
    memset(block->bytes, block->size % 100, block->size / 4 + 1);
}

int main(int argc, char **argv) {
    size_t wanted = size_of_job(argc, argv) << 20, sum = 0;
    uint64_t seed = 1;
    for (size_t total = 0; total < wanted; total += blocks->size) {
        struct block *block = malloc(sizeof *block);
        *block = (struct block){blocks, blocks ? 1 + next_random(&seed) % (1 << next_random(&seed) % 27) : wanted / 5 * 4};
        fill(blocks = block);
    }
    for (struct block *block = blocks; block; block = block->next) {
        sum += block->bytes[block->size / 4];
        if (!block->next || next_random(&seed) % 2) {
            free(block->bytes);
            fill(block);
        }
    }
    printf("%zu\n", sum);
}
