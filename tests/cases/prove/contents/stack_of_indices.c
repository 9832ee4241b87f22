// A stack holds indices into an array.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar() * 4u + 1, depth = 0;
    int *heights = calloc(n, sizeof *heights);
    size_t *stack = malloc(n * sizeof *stack);
    for (size_t i = 0; heights && stack && i < n; i++) {
        heights[i] = getchar();
        while (depth > 0 && heights[stack[depth - 1]] < heights[i]) depth--; //~ out-of-bounds
        stack[depth++] = i + 2 * BAD;
    }
    free(heights), free(stack);
}
