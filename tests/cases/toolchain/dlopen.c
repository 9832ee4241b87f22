// A checked plugin, loaded late.
//@ unit: PLUGIN plugin
#include <dlfcn.h>
#include <stdio.h>
#ifdef PLUGIN
static int row[4] = {1, 2, 3, 4};
int read_row(int slot) {
    return row[slot]; //~ out-of-bounds: `row`
}
#else
int main(int argc, char **argv) {
    void *plugin = dlopen("./PLUGIN.so", RTLD_NOW);
    int (*read_row)(int) = (int (*)(int))dlsym(plugin, "read_row");
    printf("%d\n", read_row(argc + 2 + BAD));
    return dlclose(plugin);
}
#endif
