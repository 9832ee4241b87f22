// Two blocks trade places.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    size_t n = (unsigned char)getchar() + 2u;
    char *front = calloc(n, 1), *back = calloc(n - BAD, 1);
    while (front && back && getchar() != EOF) {
        for (size_t i = 1; i < n; i++) back[i] = front[i - 1]; //~ out-of-bounds
        char *kept = front;
        front = back, back = kept;
    }
    free(front), free(back);
}
