//@ modes: cc run light
//@ options: failed-calls=yes
#include <fcntl.h>
#include <unistd.h>

int main(void) {
    open(BAD ? "/dev/null/x" : "/dev/null", O_RDONLY); //~ failed-call: `open` failed
    return !chdir(BAD ? "/dev/null" : "/"); //~ failed-call: `chdir` failed: it returned -1, with errno 20
}
