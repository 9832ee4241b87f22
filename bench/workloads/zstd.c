// Compresses a file and restores it, in pieces and at several levels, with one context reused throughout.
// A reused context keeps base pointers that lie far outside any block.
#include "common.h"
#include <string.h>
#include <zstd.h>

static const struct {
    int level;
    size_t piece;
} PASSES[] = {{1, 1 << 14}, {1, 1 << 22}, {3, 1 << 16}, {3, 1 << 22}, {5, 1 << 18}, {7, 1 << 20}, {10, 1 << 22}};

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    size_t size;
    char *text = read_file(argv[1], &size);
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    for (size_t pass = 0; pass < sizeof PASSES / sizeof *PASSES; pass++) {
        size_t piece = PASSES[pass].piece, room = ZSTD_compressBound(piece), total = 0;
        char *packed = malloc(room), *restored = malloc(piece);
        for (size_t done = 0; done < size; done += piece) {
            size_t length = size - done < piece ? size - done : piece;
            size_t packed_size = ZSTD_compressCCtx(compressor, packed, room, text + done, length, PASSES[pass].level);
            REQUIRE(!ZSTD_isError(packed_size));
            REQUIRE(ZSTD_decompressDCtx(decompressor, restored, piece, packed, packed_size) == length);
            REQUIRE(memcmp(text + done, restored, length) == 0);
            total += packed_size;
        }
        printf("level %d: %zu -> %zu\n", PASSES[pass].level, size, total);
        free(packed);
        free(restored);
    }
    ZSTD_freeCCtx(compressor);
    ZSTD_freeDCtx(decompressor);
    free(text);
}
