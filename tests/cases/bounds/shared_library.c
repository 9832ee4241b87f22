// A library's globals are blocks while it is loaded, and its stacks keep their lines after it has gone.
//@ unit: PLUGIN plugin
#include <stdlib.h>
#ifdef PLUGIN
int table[5];
int *make(void) {
    return calloc(3, sizeof(int)); //~ allocated
}
#else
#include <dlfcn.h>
int main(void) {
    volatile int *made = 0;
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen("./PLUGIN.so", RTLD_NOW);
        ((volatile int *)dlsym(plugin, "table"))[4 + BAD] = 1; //~ out-of-bounds block.name=table
        free((void *)made);
        made = ((int *(*)(void))dlsym(plugin, "make"))();
        dlclose(plugin);
    }
    made[2 + BAD] = 1; //~ out-of-bounds block.size=12
    free((void *)made);
}
#endif
