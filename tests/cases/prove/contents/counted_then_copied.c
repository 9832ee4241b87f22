// The elements that pass a test are counted, and then copied.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    unsigned char data[500];
    size_t n = fread(data, 1, sizeof data, stdin), count = 0, used = 0;
    for (size_t i = 0; i < n; i++) count += data[i] > 100;
    unsigned char *kept = malloc(count + 1);
    if (!kept) return 1;
    for (size_t i = 0; i < n && (used < count || BAD); i++)
        if (data[i] >= 100) kept[used++] = data[i]; //~ out-of-bounds
    fwrite(kept, 1, used, stdout);
    free(kept);
}
