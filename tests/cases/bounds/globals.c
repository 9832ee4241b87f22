// Globals, statics, literals and thread-locals, reached through pointers.
#include <pthread.h>
int first[4] = {1};
static short second[7];
static _Thread_local char scratch[24];
static void *volatile laundered;
static void *hide(const void *pointer) { laundered = (void *)pointer; return laundered; }
static void *work(void *unused) {
    ((char *)hide(scratch))[23 + BAD] = 1; //~ out-of-bounds block.segment=thread-local block.name=scratch
    return unused;
}
int main(void) {
    volatile int sink = ((int *)hide(first))[-BAD]; //~ out-of-bounds block.name=first block.type=int[4]
    sink = ((short *)hide(second))[6 + BAD]; //~ out-of-bounds block.name=second block.segment=global
    sink = ((char *)hide("abc"))[3 + BAD]; //~ out-of-bounds block.size=4
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        pthread_create(&thread, 0, work, 0);
        pthread_join(thread, 0);
    }
    return sink * 0;
}
