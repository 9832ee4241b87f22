// Sifting up and down a heap.
//@ modes: prove
#include <stdio.h>
static int heap[200], size;
static void swap(int a, int b) { int t = heap[a]; heap[a] = heap[b]; heap[b] = t; }
static void insert(int v) {
    int i = size++;
    heap[i] = v;
    for (; i > 0 && heap[(i - 1) / 2] < heap[i]; i = (i - 1) / 2) swap(i, (i - 1) / 2);
}
static void sift(int i) {
    for (int child; (child = 2 * i + 1) < size; i = child) {
        if ((BAD || child + 1 < size) && heap[child + 1] > heap[child]) child++; //~ out-of-bounds
        if (heap[i] >= heap[child]) break;
        swap(i, child);
    }
}
int main(void) {
    for (int c; size < 200 && (c = getchar()) != EOF;) insert(c);
    heap[0] = 0;
    sift(0);
    while (size > 0) { swap(0, --size); sift(0); }
}
