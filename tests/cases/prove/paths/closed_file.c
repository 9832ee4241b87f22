// A stream is not used after it is closed.
//@ modes: prove
#include <stdio.h>
int main(void) {
    FILE *log = getchar() == 'f' ? fopen("log", "w") : stdout;
    if (!log) return 1;
    fputs("start\n", log);
    if (log != stdout) fclose(log);
    if (BAD) fputs("end\n", log); //~ use-after-free
}
