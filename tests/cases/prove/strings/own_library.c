// Copying, comparing and searching by hand.
//@ modes: prove
#include <stdio.h>
static void copy(char *to, const char *from) { while ((*to++ = *from++)) {} } //~ out-of-bounds
static int compare(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a - *b;
}
static const char *search(const char *text, const char *word) {
    for (; *text; text++) {
        size_t i = 0;
        while (word[i] && text[i] == word[i]) i++;
        if (!word[i]) return text;
    }
    return NULL;
}
int main(void) {
    char a[50], b[50], kept[50 - BAD];
    if (!fgets(a, sizeof a, stdin) || !fgets(b, sizeof b, stdin)) return 1;
    copy(kept, a);
    const char *found = search(kept, b);
    return found && compare(found, b);
}
