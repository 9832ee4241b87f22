// Two stacks grow towards each other.
//@ modes: prove
#include <stdio.h>
int main(void) {
    static long cells[128];
    int low = 0, high = 128;
    for (int c; (c = getchar()) != EOF;) switch (c & 3) {
        case 0: if (low < high) cells[low++] = c; break;
        case 1: if (BAD || low < high) cells[--high] = c; break; //~ out-of-bounds
        case 2: if (low) putchar(cells[--low]); break;
        default: if (high != 128) putchar(cells[high++]);
    }
}
