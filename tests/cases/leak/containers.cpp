// The line is the program's own, not one in the standard library, and `realloc` drops what it cuts off.
#include <cstdlib>
#include <vector>

__attribute__((noinline)) static void replace(std::vector<int *> &items) {
    items.push_back(new int(1)); //~ leak: lost when `items[0]` was overwritten
    if (!BAD) delete items[0];
    items[0] = nullptr; //~ lost
    items.push_back(nullptr);
}

__attribute__((noinline)) static void shrink() {
    void **slots = static_cast<void **>(calloc(8, sizeof *slots));
    slots[7] = malloc(15); //~ leak: 15 bytes
    if (!BAD) free(slots[7]);
    free(realloc(slots, sizeof *slots)); //~ lost
}

int main() {
    std::vector<int *> items;
    replace(items);
    shrink();
}
