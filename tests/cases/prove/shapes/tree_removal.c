// A key is taken out of a search tree.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct tree { int key; struct tree *left, *right; };
static struct tree *insert(struct tree *t, int key) {
    if (!t) { t = calloc(1, sizeof *t); if (t) t->key = key; }
    else if (key < t->key) t->left = insert(t->left, key);
    else t->right = insert(t->right, key);
    return t;
}
static struct tree *erase(struct tree *t, int key) {
    if (!t) return NULL;
    if (key < t->key) t->left = erase(t->left, key);
    else if (key > t->key) t->right = erase(t->right, key);
    else if (!t->left || (!t->right && !BAD)) {
        struct tree *child = t->left ? t->left : t->right;
        free(t);
        return child;
    } else {
        struct tree *least = t->right;
        while (least->left) least = least->left; //~ null-dereference
        t->key = least->key;
        t->right = erase(t->right, least->key);
    }
    return t;
}
int main(void) {
    struct tree *root = NULL;
    for (int c; (c = getchar()) != EOF;) root = c & 1 ? insert(root, c / 2) : erase(root, c / 2);
    while (root) root = erase(root, root->key);
}
