// Text on both sides of a gap.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct editor { char *text; size_t size, left, right; };
static void act(struct editor *e, int key) {
    if (key == '<') {
        if (e->left > 0) e->text[--e->right] = e->text[--e->left];
    } else if (key == '>') {
        if (e->right < e->size) e->text[e->left++] = e->text[e->right++];
    } else if (key == 8) {
        e->left -= e->left > 0;
    } else if (e->left < e->right + BAD) {
        e->text[e->left++] = key; //~ out-of-bounds
    }
}
int main(void) {
    size_t size = (unsigned char)getchar() + 1u;
    struct editor e = {calloc(size, 1), size, 0, size};
    for (int c; e.text && (c = getchar()) != EOF;) act(&e, c);
    free(e.text);
}
