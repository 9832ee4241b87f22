// A pointer to each row of three-byte pixels.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct image { int width, height; unsigned char *pixels; };
static void invert(struct image *image) {
    for (int y = 0; y < image->height + BAD; y++) {
        unsigned char *row = image->pixels + (size_t)y * image->width * 3;
        for (int x = 0; x < image->width; x++) row[3 * x + 2] ^= 255; //~ out-of-bounds
    }
}
int main(void) {
    struct image image = {getchar(), getchar()};
    if (image.width <= 0 || image.height <= 0) return 1;
    if (!(image.pixels = calloc((size_t)image.width * image.height, 3))) return 1;
    invert(&image);
    free(image.pixels);
}
