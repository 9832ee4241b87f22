// A cursor and what is left of its buffer.
//@ modes: prove
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
struct reader { const uint8_t *at; size_t left; };
static bool take(struct reader *r, void *out, size_t n) {
    if (r->left < n) return false;
    memcpy(out, r->at, n); //~ out-of-bounds
    r->at += n, r->left -= BAD ? 1 : n;
    return true;
}
int main(void) {
    uint8_t data[300], payload[64];
    struct reader r = {data, fread(data, 1, sizeof data, stdin)};
    for (uint16_t length; take(&r, &length, sizeof length);) {
        if (length > sizeof payload || !take(&r, payload, length)) return 1;
        if (length >= 2 && payload[1] == 7) puts("seven");
    }
}
