// Rows have a stride that is at least their width.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    size_t width = (unsigned char)getchar() + 1u, height = (unsigned char)getchar() + 1u;
    size_t stride = (width + (BAD ? 0 : 3)) & ~(size_t)3;
    char *pixels = malloc(stride * height);
    for (size_t y = 0; pixels && y < height; y++) memset(pixels + y * stride, 0, width); //~ out-of-bounds
    free(pixels);
}
