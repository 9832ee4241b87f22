// Each call is checked before it runs, and the caller is blamed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
int main(int one, char **words) {
    char *text = calloc(8, 1), line[8];
    wchar_t wide[4];
    size_t size = 7 + one + BAD;
    memset(text, 'x', size); //~ out-of-bounds blame=caller: `memset`
    text[7] = BAD;
    printf("%zu\n", strlen(text)); //~ out-of-bounds blame=caller
    snprintf(line, size, "%d", 123456789); //~ out-of-bounds block.name=line
    wcsncpy(wide, L"abc", size / 2 + BAD); //~ out-of-bounds block.name=wide
    printf("%zd\n", read(-one, text, size)); //~ out-of-bounds: `read`
    memcpy(text + 4 - BAD, text, size / 2); //~ bad-argument: overlap
    printf("%d\n", memcmp(line, "1234567..", size) != 0); //~ out-of-bounds block.name=line
    free(text);
}
