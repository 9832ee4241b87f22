// An unchecked program loads a checked library. Blocks pass both ways, and the host's own leak makes no noise.
//@ main: unchecked
//@ unit: PLUGIN plugin
//@ stderr: was not built with memtether
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef PLUGIN
char *exchange(char *hosts) {
    free(realloc(hosts, 5000));
    int *numbers = calloc(4, sizeof *numbers);
    ((volatile int *)numbers)[BAD ? 4 : 3]; //~ out-of-bounds
    free(numbers);
    char *name = strdup("lost"); //~ leak: 10 bytes in 2 blocks
    if (!BAD) free(name);
    name = NULL; //~ lost

    size_t room = 2;
    char *line = malloc(room);
    FILE *input = fmemopen("a line that makes libc move the block\n", 38, "r");
    getline(&line, &room, input);
    fclose(input);
    return line;
}
#else
int main(void) {
    void *volatile own = malloc(99);
    own = NULL;
    char *(*exchange)(char *) = dlsym(dlopen("./PLUGIN.so", RTLD_NOW), "exchange");
    char *line = exchange(malloc(3));
    fputs(line, stdout);
    free(realloc(line, 1000));
    void (*release)(void *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "free");
    release(exchange(NULL));
}
#endif
