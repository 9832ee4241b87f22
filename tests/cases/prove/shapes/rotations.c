// A tree is freed by rotating it into a list.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct tree { struct tree *left, *right; };
int main(void) {
    struct tree *root = NULL, *n;
    for (int c; (c = getchar()) != EOF && (n = calloc(1, sizeof *n)); root = n) *(c & 1 ? &n->left : &n->right) = root;
    for (; root; root = n) {
        if ((n = root->left)) root->left = n->right, n->right = root;
        else if (BAD) free(root), n = root->right; //~ use-after-free
        else n = root->right, free(root);
    }
}
