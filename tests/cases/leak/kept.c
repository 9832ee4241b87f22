// Every one of these pointers keeps its block alive.
//@ modes: cc run light
//@ flags: -pthread
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

char *middle, *end, *one_based;
uintptr_t tagged;
_Thread_local void *mine;
struct __attribute__((packed)) { char tag; void *block; } packed;
void **sealed;

int main(void) {
    middle = (char *)malloc(40) + 17;
    end = (char *)malloc(48) + 48;
    one_based = (char *)malloc(64) - 8;
    tagged = (uintptr_t)malloc(8) | 3 | 0xabUL << 56;
    mine = malloc(8);
    packed.block = malloc(8);
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, malloc(8));
    putenv(strdup("PATH=/nowhere"));
    sealed = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *sealed = malloc(8);
    mprotect(sealed, 4096, PROT_READ);
}
