// A tree is built, measured and freed by recursion.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct tree { struct tree *left, *right; int key; };
static struct tree *insert(struct tree *t, int key) {
    if (!t) {
        if ((t = calloc(1, sizeof *t))) t->key = key;
    } else if (key < t->key) t->left = insert(t->left, key);
    else t->right = insert(t->right, key);
    return t;
}
static int height(const struct tree *t) {
    if (!t) return 0;
    int left = height(t->left), right = height(t->right);
    return 1 + (left > right ? left : right);
}
static void destroy(struct tree *t) {
    if (t) destroy(t->left), destroy(t->right), free(t);
}
int main(void) {
    struct tree *root = NULL;
    for (int c; (c = getchar()) != EOF;) root = insert(root, c);
    printf("%d\n", height(root));
    const struct tree *least = root;
    while ((BAD || least) && least->left) least = least->left; //~ null-dereference
    destroy(root);
}
