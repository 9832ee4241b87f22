// The buffer is smaller than the size that the library is told.
//@ modes: cc run light
//@ flags: -lz
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

int main(void) {
    static const unsigned char text[] = "some text, some text";
    unsigned char *packed = malloc(BAD ? 99 : 100); //~ allocated
    uLongf size = 100;
    int status = compress(packed, &size, text, sizeof text); //~ out-of-bounds blame=caller block.size=99: `compress` writes 100 bytes
    printf("%d\n", status);
    free(packed);
}
