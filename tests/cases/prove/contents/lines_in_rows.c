// Each row of a table holds a line.
//@ modes: prove
#include <stdio.h>
int main(void) {
    char lines[20][40];
    int n = 0;
    while (n < 20 && fgets(lines[n], sizeof lines[n], stdin)) n++;
    for (int i = n - !BAD; i >= 0; i--) fputs(lines[i], stdout); //~ out-of-bounds
}
