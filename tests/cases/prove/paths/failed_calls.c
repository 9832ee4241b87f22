// A call that fails leaves its output unwritten.
//@ modes: prove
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
