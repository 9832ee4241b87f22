// The kernel refuses memory that is not mapped. That is a fault, unless the call only asks whether it is.
//@ modes: run
//@ flags: -w
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *gone = page + 4096;
    munmap(gone, 4096);
    pipe(ends);
    printf("%ld\n", syscall(SYS_write, ends[1], gone, 1));
    printf("%ld\n", syscall(SYS_rt_sigprocmask, -1, gone, NULL, 8));
    read(open("/dev/zero", O_RDONLY), BAD ? gone : page, 8); //~ wild-access: `read`
    fstat(0, (struct stat *)(BAD ? gone - 8 : page)); //~ wild-access
}
