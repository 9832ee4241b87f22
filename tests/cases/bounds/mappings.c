// An anonymous mapping ends where it was asked to, and a file's goes on to the end of its page.
//@ modes: cc run
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>
int main(void) {
    volatile char *anonymous = mmap(0, 100, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); //~ allocated
    anonymous[99 + BAD] = 1; //~ out-of-bounds block.segment=mapping
    anonymous = mremap((void *)anonymous, 100, 50000, MREMAP_MAYMOVE);
    anonymous[49999 + BAD] = 1; //~ out-of-bounds block.size=50000
    munmap((void *)anonymous, 50000);
    int id = shmget(IPC_PRIVATE, 70, 0600);
    volatile char *shared = shmat(id, 0, 0);
    shmctl(id, IPC_RMID, 0);
    shared[69 + BAD] = 1; //~ out-of-bounds block.segment=shared-memory
    shmdt((void *)shared);
    int file = memfd_create("text", 0);
    volatile char *text = write(file, "abc", 3) == 3 ? mmap(0, 3, PROT_READ, MAP_PRIVATE, file, 0) : 0;
    printf("%d\n", text[3] + text[4095]);
}
