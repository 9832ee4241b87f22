// On request, descriptors that are left open are reported where they were opened.
//@ modes: cc light
//@ options: open-descriptors=yes
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int ends[2], plain = open("/dev/null", O_RDONLY); //~ leak: was left open: /dev/null
    FILE *stream = fopen("/dev/zero", "r"); //~ leak: was left open: /dev/zero
    if (pipe(ends) != 0) return 1; //~ leak: was left open: pipe:
    close(ends[0]);
    if (!BAD) close(plain), fclose(stream), close(ends[1]);
}
