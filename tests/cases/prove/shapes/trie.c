// Each node has an array of children.
//@ modes: prove
//@ known-miss: prove
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
struct trie { struct trie *children[4]; bool is_word; };
static void destroy(struct trie *t) {
    for (int i = 0; i < 4; i++)
        if (BAD || t->children[i]) destroy(t->children[i]); //~ wild-access
    free(t);
}
int main(void) {
    struct trie *root = calloc(1, sizeof *root), *at = root;
    if (!root) return 1;
    for (int c; (c = getchar()) != EOF;) {
        if (c == ' ') { at->is_word = true, at = root; continue; }
        if (!at->children[c & 3] && !(at->children[c & 3] = calloc(1, sizeof *at))) break;
        at = at->children[c & 3];
    }
    destroy(root);
}
