// The plugin looks in the C library before it looks in the program, and must still share the program's heap.
//@ modes: cc run light
//@ opt: -O0
//@ unit: PLUGIN gcc plugin
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#ifdef PLUGIN
void *exchange(void *old) {
    free(old);
    return malloc(8);
}
#else
int main(void) {
    void *(*exchange)(void *) = dlsym(dlopen("./PLUGIN.so", RTLD_LAZY | RTLD_DEEPBIND), "exchange");
    free(exchange(malloc(8)));
}
#endif
