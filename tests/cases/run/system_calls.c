// A system call's arguments are checked, and only what it fills counts as written.
//@ modes: run
//@ flags: -w
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    volatile int *descriptor = malloc(sizeof *descriptor);
    char *inbox = malloc(8);
    struct pollfd waited;
    struct sockaddr_in address;
    __asm__ volatile("" : : "r"(&waited), "r"(&address) : "memory");
    pipe(ends);
    write(ends[1], "ab", 2);
    waited.fd = ends[0], address.sin_family = AF_INET, address.sin_addr.s_addr = 0;
    if (!BAD) *descriptor = -1, waited.events = POLLIN, address.sin_port = 0;
    poll(&waited, 1, 0); //~ uninitialized: `poll`
    bind(-1, (struct sockaddr *)&address, sizeof address); //~ uninitialized: `bind`
    syscall(SYS_read, ends[0], inbox, 8 + BAD); //~ out-of-bounds: `read` writes 9 bytes
    syscall(SYS_fsync, *descriptor); //~ uninitialized: argument 1 (`fd`) of `fsync`
    if (inbox[1 + BAD] == 'b') puts("b"); //~ uninitialized
    free(inbox), free((void *)descriptor);
}
