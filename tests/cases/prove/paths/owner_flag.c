// A flag in a struct says whether to free.
//@ modes: prove
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
struct text { char *data; bool owned; };
static struct text make(int c) {
    static char empty[1];
    char *data = c > 'a' ? calloc(c, 1) : NULL;
    return data ? (struct text){data, true} : (struct text){empty, BAD};
}
int main(void) {
    struct text t = make(getchar());
    puts(t.data);
    if (t.owned) free(t.data); //~ invalid-free
}
