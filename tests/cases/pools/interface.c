// The rest of the sanitizers' interface.
//@ stderr: #0 main (
#include <assert.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/msan_interface.h>
#include <stdlib.h>
#include <string.h>

static volatile long balance;
static void made(const volatile void *block, size_t size) { balance += size; }
static void ending(const volatile void *block) { balance -= __sanitizer_get_allocated_size(block); }

int main(void) {
#ifdef __SANITIZE_ADDRESS__
    assert(__sanitizer_install_malloc_and_free_hooks(made, ending));
    char *block = realloc(malloc(4), 10), name[32];
    assert(balance == 10 && __sanitizer_get_ownership(block) && __sanitizer_get_allocated_begin(block + 9) == block);

    __sanitizer_unaligned_store64(block + 1, 7);
    assert(block[1] == 7 && __msan_test_shadow(block + 1, 9) != 0);
    __sanitizer_unaligned_load32(block + 6 + BAD); //~ out-of-bounds: read of 4 bytes
    assert(__asan_report_present() == BAD);

    __sanitizer_symbolize_pc((char *)made + 1, "%F%%", name, sizeof name);
    assert(strcmp(name, "in made%") == 0);
    if (BAD) __sanitizer_print_stack_trace();
    free(block);
    assert(balance == 0);
#endif
}
