// Clang gives `text` a list of locations and not one, and lets it share its place with the smaller `info`.
//@ modes: run
//@ opt: -O2
//@ flags: -fno-omit-frame-pointer
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

__attribute__((noinline)) static int slurp(const char *path, char *text, size_t size) {
    int descriptor = open(path, O_RDONLY);
    ssize_t length = read(descriptor, text, size - 1);
    text[length < 0 ? 0 : length] = 0;
    return close(descriptor);
}

static long look_up(const char *key) {
    long value;
    char *found, text[4096];
    if (slurp("/proc/meminfo", text, sizeof text) || !(found = strstr(text, key)))
        return 0;
    value = 0;
    sscanf(found + strlen(key), "%ld", &value);
    return value;
}

int main(void) {
    struct sysinfo info;
    if (look_up("MemTotal:"))
        return 0;
    return sysinfo(&info) || !info.totalram;
}
