//@ modes: run light
//@ unit: PLUGIN plugin -fno-builtin
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef PLUGIN
int clear(char *row, size_t n) {
    memset(row, 0, n); //~ out-of-bounds blame=caller
    return row[0];
}
#else
int main(void) {
    char *row = malloc(8);
    for (int round = 0; round < 3; round++) {
        void *plugin = dlopen("./PLUGIN.so", round == 1 ? RTLD_NOW : RTLD_LAZY);
        int (*clear)(char *, size_t) = (int (*)(char *, size_t))dlsym(plugin, "clear");
        clear(row, 8);
        clear(row, BAD && round == 2 ? 9 : 8);
        dlclose(plugin);
    }
    free(row);
}
#endif
