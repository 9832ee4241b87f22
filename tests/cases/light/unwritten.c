//@ modes: run light
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(void) {
    char *record = malloc(64); //~ allocated
    memset(record, 1, BAD ? 40 : 64);
    long written = write(open("/dev/null", O_WRONLY), record, 64); //~ uninitialized blame=caller
    free(record);
    return written != 64;
}
