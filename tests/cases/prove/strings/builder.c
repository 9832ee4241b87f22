// Appending keeps a length and a terminator.
//@ modes: prove
#include <stdio.h>
#include <string.h>
struct builder { char text[256]; size_t length; };
static void append(struct builder *b, const char *s) {
    size_t n = strlen(s);
    if (n >= sizeof b->text - b->length + BAD) return;
    memcpy(b->text + b->length, s, n + 1); //~ out-of-bounds
    b->length += n;
}
int main(void) {
    struct builder b;
    char word[40];
    b.text[b.length = 0] = 0;
    while (scanf("%39s", word) == 1) append(&b, word), append(&b, ", ");
    puts(b.text);
}
