//@ modes: cc run
#include <stdlib.h>
static void nothing(void) {}
static char data[64];
int main(void) {
    void (*volatile function)(void) = BAD ? (void (*)(void))data : nothing;
    function(); //~ wild-access
}
