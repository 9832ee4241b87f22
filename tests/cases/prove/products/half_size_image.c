// Each square of four pixels becomes one.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int width = getchar(), height = getchar();
    if (width < 2 || height < 2) return 0;
    unsigned char *in = calloc(width, height), *out = malloc((width / 2) * (height / 2));
    for (int y = 0; in && out && y < (height + BAD) / 2; y++)
        for (int x = 0; x < width / 2; x++)
            out[y * (width / 2) + x] = in[2 * y * width + 2 * x] + in[(2 * y + 1) * width + 2 * x + 1]; //~ out-of-bounds
    free(in), free(out);
}
