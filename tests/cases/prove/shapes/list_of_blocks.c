// Each node of a list has an array, and says how full that is.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct block { int used; int items[16]; struct block *next; };
int main(void) {
    struct block *head = NULL;
    int sum = 0;
    for (int c; (c = getchar()) != EOF;) {
        if (!head || head->used == 16 + BAD) {
            struct block *fresh = calloc(1, sizeof *fresh);
            if (!fresh) break;
            fresh->next = head, head = fresh;
        }
        head->items[head->used++] = c; //~ out-of-bounds
    }
    for (struct block *next; head; head = next) {
        for (int i = 0; i < head->used; i++) sum ^= head->items[i];
        next = head->next;
        free(head);
    }
    return sum & 1;
}
