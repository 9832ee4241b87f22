// Compresses the start of a file and restores it.
#include "common.h"
#include <bzlib.h>
#include <string.h>

enum { MAX_SIZE = 5 << 20 };

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    size_t size;
    char *text = read_file(argv[1], &size);
    size = size < MAX_SIZE ? size : MAX_SIZE;
    unsigned packed_size = size, restored_size = size;
    char *packed = malloc(size), *restored = malloc(size);
    REQUIRE(BZ2_bzBuffToBuffCompress(packed, &packed_size, text, size, 9, 0, 0) == BZ_OK);
    REQUIRE(BZ2_bzBuffToBuffDecompress(restored, &restored_size, packed, packed_size, 0, 0) == BZ_OK);
    REQUIRE(restored_size == size && memcmp(text, restored, size) == 0);
    printf("%zu -> %u\n", size, packed_size);
    free(text);
    free(packed);
    free(restored);
}
