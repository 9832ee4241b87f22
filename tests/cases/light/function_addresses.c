// A function whose address is taken is called through a slot that the program can see.
//@ modes: run light
//@ flags: -fno-builtin -fno-plt -fPIE -pie
//@ plain: gcc
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t (*volatile stored)(const char *) = strlen;

int main(void) {
    printf("%d %d\n", stored == strlen, dlsym(RTLD_DEFAULT, "strlen") == (void *)strlen);
    char *name = malloc(4);
    memcpy(name, BAD ? "name" : "nam", 4);
    int is_short = strlen(name) < 4; //~ out-of-bounds blame=caller
    free(name);
    return is_short;
}
