// A block from the caller's allocator has the size that was asked for, until it is given back.
//@ modes: prove
//@ stderr: `heap->allocate` is safe to call
#include <stdlib.h>
struct heap { void *(*allocate)(void *context, unsigned count, unsigned size); void (*free)(void *context, void *block); };
int *make(struct heap *heap) { return heap->allocate(0, 1, 8); }
int use(struct heap *heap) {
    int *pair = heap->allocate(0, 2, sizeof(int));
    if (!pair) return 0;
    pair[1] = 1;
    if (BAD) heap->free(0, pair);
    return pair[1]; //~ use-after-free certain=false
}
