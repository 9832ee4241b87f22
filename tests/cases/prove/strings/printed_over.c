// The prefix wipes out the terminator of the string that is yet to be read.
//@ modes: prove
#include <stdio.h>
int main(void) {
    struct { char old[4], new[8]; } names = {"ab"};
    char text[8] = "ab";
    snprintf(names.new, sizeof names.new, "%s", names.old);
    sprintf(text, "xxx%s", BAD ? text : "ab"); //~ bad-argument certain=false: do not overlap
}
