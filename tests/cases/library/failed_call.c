//@ modes: cc run light
//@ options: failed-calls=yes
#include <unistd.h>

int main(void) {
    return !chdir(BAD ? "/dev/null" : "/"); //~ failed-call: `chdir` failed: it returned -1, with errno 20
}
