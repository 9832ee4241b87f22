// strspn and strcspn take turns.
//@ modes: prove
#include <stdio.h>
#include <string.h>
int main(void) {
    char line[200], word[16];
    if (!fgets(line, sizeof line, stdin)) return 1;
    for (const char *p = line; *(p += strspn(p, " "));) {
        size_t n = strcspn(p, " "), kept = n < sizeof word ? n : sizeof word - !BAD;
        memcpy(word, p, kept);
        word[kept] = 0; //~ out-of-bounds
        puts(word);
        p += n;
    }
}
