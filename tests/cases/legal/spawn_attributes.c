// `sigemptyset` writes only the start of a set, and the attributes get a copy of all of it.
//@ modes: cc run light
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
int main(void) {
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t child;
    int status;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    if (posix_spawn(&child, "/bin/true", NULL, &attributes, (char *[]){"true", NULL}, (char *[]){NULL}))
        return 2;
    waitpid(child, &status, 0);
    posix_spawnattr_destroy(&attributes);
    return status;
}
