// A child gets the caps that the program has set, however it is started. A checked one can still start.
//@ modes: cc run light
//@ opt: -O2
//@ variant: followed

//@ variant: unfollowed
//@ options: trace-children=no

//@ variant: static
//@ modes: cc
//@ flags: -static

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **arguments) {
    struct rlimit space = {1ul << 30, 2ul << 30}, data = {1ul << 29, RLIM_INFINITY};
    if (count > 1) {
        getrlimit(RLIMIT_AS, &space), getrlimit(RLIMIT_DATA, &data);
        void *volatile huge = malloc(3ul << 28);
        return printf("%lu %lu %d\n", space.rlim_cur, data.rlim_cur, !huge) < 0;
    }
    setrlimit(RLIMIT_AS, &space), setrlimit(RLIMIT_DATA, &data);
    if (execl("/no/such", "none", NULL) != -1 || system("ulimit -v; ulimit -d") != 0) return 1;
    execl(arguments[0], arguments[0], "again", NULL);
    return 2;
}
