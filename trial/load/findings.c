// Each of three lines is at fault that many times: an overflow, a second release, and a leak.
#include "load.h"

static const char *volatile name = "8 chars.";
static char *volatile last;

int main(int argc, char **argv) {
    size_t count = size_of_job(argc, argv), total = 0;
    for (size_t i = 0; i < count; i++) {
        last = malloc(8);
        total += strlen(name);
        strcpy(last, name);
        free(last);
        // The plain build would abort.
        if (getenv("MEMTETHER_OPTIONS"))
            free(last);
        last = malloc(24);
    }
    printf("%zu\n", total);
}
