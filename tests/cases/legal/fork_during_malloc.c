// A child finds no damage in a block that another thread was making as it was forked.
//@ opt: -O2
//@ flags: -pthread
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static _Atomic int is_over;
static void *churn(void *unused) {
    for (void *volatile block; !is_over;) block = malloc(9), free(block);
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, churn, 0);
    int status = 0;
    for (int i = 0; i < 100 && status == 0; i++)
        if (fork() == 0) exit(0);
        else wait(&status);
    is_over = 1;
    pthread_join(thread, 0);
    return status != 0;
}
