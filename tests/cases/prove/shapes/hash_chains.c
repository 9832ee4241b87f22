// An array of lists.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct entry { int key; struct entry *next; };
static struct entry *buckets[31];
int main(void) {
    for (int c; (c = getchar()) != EOF;) {
        struct entry *e = buckets[c % 31];
        while (e && e->key != c) e = e->next;
        if (e || !(e = malloc(sizeof *e))) continue;
        e->key = c, e->next = buckets[c % 31];
        buckets[c % 31] = e;
    }
    for (int i = 0; i < 31; i++)
        for (struct entry *e = buckets[i], *next; e; e = next) {
            if (BAD) free(e);
            next = e->next; //~ use-after-free
            if (!BAD) free(e);
        }
}
