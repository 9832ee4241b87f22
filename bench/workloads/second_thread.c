// Starts a thread that only waits. A race detector has nothing to do until there is a second one.
#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

__attribute__((constructor)) static void start_second_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, idle, NULL) == 0)
        pthread_detach(thread);
}
