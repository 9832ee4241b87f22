// On request, blocks that are still reachable are reported. The system's own are not.
//@ modes: cc run light
//@ options: leaks=reachable
//@ flags: -pthread
#include <cstdlib>
#include <dlfcn.h>
#include <iostream>
#include <thread>

char *cache, *inside;

int main() {
    std::thread([] { std::cout << "hello" << std::endl; }).join();
    dlopen("libz.so.1", RTLD_NOW);
    cache = (char *)malloc(11); //~ leak: still reachable
    inside = (char *)malloc(12) + 4; //~ leak: possibly lost
    if (!BAD) free(cache), free(inside - 4);
}
