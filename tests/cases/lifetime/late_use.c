// A block is not reused while a pointer to it is left, however much is freed meanwhile. All others are.
//@ modes: cc run
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
struct holder { char *text; };
int main(void) {
    struct holder *volatile holder = malloc(sizeof *holder);
    holder->text = (char *)calloc(48, 1) + 5;
    if (BAD) free(holder->text - 5);
    char *live[64] = {0};
    for (long i = 0; i < 3000000; i++) {
        free(live[i % 64]);
        live[i % 64] = malloc(i % 1000 ? 48 : 300000);
        *(volatile char *)live[i % 64] = 1;
    }
    printf("%d\n", *holder->text); //~ use-after-free
    for (int i = 0; i < 64; i++) free(live[i]);
    if (!BAD) free(holder->text - 5);
    free(holder);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%s\n", usage.ru_maxrss < 100 << 10 ? "small" : "large");
}
