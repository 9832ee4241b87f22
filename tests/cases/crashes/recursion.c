//@ modes: cc run
#include <pthread.h>
__attribute__((noinline)) static long descend(long depth) { //~? stack-overflow
    volatile long kept = depth;
    return depth ? descend(depth - 1) + kept : 0;
}
static void *work(void *unused) { return (void *)descend(BAD ? -1 : 1000); }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
}
