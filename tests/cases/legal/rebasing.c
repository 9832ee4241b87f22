// Pointers that are moved to a new block by the distance from the old one.
//@ modes: cc run
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct buffer { char *start, *cursor; };
__attribute__((noinline)) static void grow(struct buffer *buffer, long size, int by_hand) {
    char *old = buffer->start, *new = by_hand ? memcpy(malloc(size), old, 16) : realloc(old, size);
    buffer->cursor += new - old;
    buffer->start = new;
    if (by_hand) free(old);
}
int main(void) {
    struct buffer buffer = {calloc(16, 1)};
    buffer.cursor = buffer.start + 3;
    for (int round = 0; round < 200000; round++) grow(&buffer, 16 + round % 100, round % 2), ++*buffer.cursor;
    printf("%d\n", buffer.start[3]);
    free(buffer.start);
}
