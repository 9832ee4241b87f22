// Each function stops before the page that cannot be read, and so must its check.
//@ modes: cc run light
//@ flags: -fno-builtin
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(void) {
    char *pages = aligned_alloc(4096, 8192), *end = pages + 4096;
    memset(pages, 'x', 8192);
    mprotect(end, 4096, PROT_NONE);
    for (int length = 1; length < 40; length++) {
        char *text = end - length;
        end[-1] = 'y';
        printf("%.*s %d %d %zu\n", length, text, strncmp(text, "xy!", length < 2 ? 1 : 2) > 0,
               memchr(text, 'y', 9999) == end - 1, strspn(text, "x"));
        end[-1] = 0;
        printf("%zu %s\n", strlen(text), text);
    }
    mprotect(end, 4096, PROT_READ | PROT_WRITE);
    free(pages);
}
