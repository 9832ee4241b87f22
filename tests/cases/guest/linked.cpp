// An unchecked C++ program is linked to a checked library, and frees what that made.
//@ main: unchecked
//@ unit: LIBRARY shared
//@ flags: -pthread
#include <iostream>
#include <memory>
#include <string>
#include <thread>

std::string greet(std::string name);
int *counter();

#ifdef LIBRARY
std::string greet(std::string name) { return "a greeting that is long enough for " + std::move(name); }

int *counter() {
    int *old = new int(1);
    delete old;
    return new int(BAD ? *old : 1); //~ use-after-free
}
#else
int main() {
    std::thread([] { std::cout << greet(std::string(100, 'x')) << std::endl; }).join();
    std::unique_ptr<int> count(counter());
}
#endif
