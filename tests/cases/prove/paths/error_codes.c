// A constructor's code says how much of the object was made.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct pair { char *first, *second; };
static int make(struct pair *p, int n) {
    if (!(p->first = malloc(n))) return -1;
    if (!(p->second = malloc(n))) return -2;
    return 0;
}
int main(void) {
    struct pair p;
    switch (make(&p, (getchar() & 63) + 1)) {
    case 0: free(p.second); // Falls through.
    case -2: free(p.first); break;
    default: if (BAD) free(p.second); //~ uninitialized
    }
}
