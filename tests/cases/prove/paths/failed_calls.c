// A call that fails leaves its output unwritten.
//@ modes: prove
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
int host(void) {
    char name[4];
    if (gethostname(name, sizeof name) < 0 && !BAD) return 0;
    return strlen(name); //~ out-of-bounds certain=false
}
int day(time_t when) {
    struct tm parts;
    if (!gmtime_r(&when, &parts) && !BAD) return 0;
    return parts.tm_mday ? 1 : 2; //~ uninitialized
}
int late(void) {
    struct timespec now;
    clock_gettime(BAD ? 12345 : CLOCK_MONOTONIC, &now);
    return now.tv_sec ? 1 : 2; //~ uninitialized
}
int port(void) {
    struct servent entry, *found;
    char room[256];
    if (!BAD) entry.s_port = 0;
    if (getservbyname_r("none", 0, &entry, room, sizeof room, &found) != 0) return 0;
    return entry.s_port ? 1 : 2; //~ uninitialized certain=false
}
int policy(pthread_t thread) {
    int kind;
    struct sched_param parameters;
    if (pthread_getschedparam(thread, &kind, &parameters) != 0 && !BAD) return 0;
    return kind ? 1 : 2; //~ uninitialized
}
int cannot_fail(void) {
    sigset_t set;
    pthread_mutex_t mutex;
    sigemptyset(&set), pthread_mutex_init(&mutex, 0);
    return sigismember(&set, SIGINT) + (*(int *)&mutex ? 1 : 2);
}
