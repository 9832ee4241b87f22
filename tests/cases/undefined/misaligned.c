// A misaligned pointer is found whether or not the optimiser can see where it came from.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct header { uint64_t length; uint32_t kind; };
struct __attribute__((packed)) wire { char tag; uint32_t value; };
static volatile long sink;

__attribute__((noinline)) long sum(const uint32_t *words, int count) {
    long total = 0;
    for (int i = 0; i < count; i++)
        total ^= words[i]; //~ undefined-behavior: not a multiple of 4
    return total;
}

__attribute__((noinline)) void set_length(struct header *header) {
    header->length = 9; //~ undefined-behavior: write of 8 bytes at an address that is not a multiple of 8
}

__attribute__((no_sanitize("alignment"))) static uint32_t on_purpose(const void *bytes) {
    return *(const uint32_t *)bytes;
}

int main(void) {
    _Alignas(8) char local[16] = {0};
    int *inside = (int *)(local + (BAD ? 1 : 4));
    sink = *inside; //~ undefined-behavior: read of `int`
    void *packet = calloc(1, 256);
    void *volatile odd = (char *)packet + 2, *volatile chosen = BAD ? odd : packet;
    sink = sum(chosen, 40) + sum(odd, 0) + on_purpose(odd) + ((struct wire *)odd)->value;
    set_length(chosen);
    free(packet);
}
