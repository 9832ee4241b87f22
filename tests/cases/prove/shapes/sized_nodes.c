// Each node of a list ends in bytes of its own length.
//@ modes: prove
//@ known-miss: prove
#include <stdio.h>
#include <stdlib.h>
struct message { struct message *next; size_t length; char bytes[]; };
int main(void) {
    struct message *head = NULL;
    for (int length; (length = getchar()) > 0;) {
        struct message *fresh = calloc(1, sizeof *fresh + length);
        if (!fresh) break;
        fresh->length = length + BAD, fresh->next = head, head = fresh;
    }
    for (struct message *next; head; head = next) {
        for (size_t i = 0; i < head->length; i++) putchar(head->bytes[i]); //~ out-of-bounds
        next = head->next;
        free(head);
    }
}
