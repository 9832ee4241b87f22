// argv holds argc strings.
//@ modes: prove
#include <stdio.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (argv[i][0] == '-' && argv[i][1] == 'o' && (BAD || i + 1 < argc)) puts(argv[++i]); //~ null-dereference
}
