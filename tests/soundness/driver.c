// Runs each program of the batch on many inputs, and prints the seeds of those that have a finding.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

static uint64_t chance;

static unsigned below(unsigned limit) {
    chance = chance * 6364136223846793005u + 1442695040888963407u;
    return (chance >> 33) % limit;
}

// In some runs, allocations fail now and then.
static int is_short_of_memory;
#define OR_NULL(call) (is_short_of_memory && below(3) == 0 ? NULL : (call))
#define malloc(size) OR_NULL(malloc(size))
#define calloc(count, size) OR_NULL(calloc(count, size))
#define realloc(block, size) OR_NULL(realloc(block, size))
#include "programs.c"

enum { RUNS = 120, RUNS_WITH_STATE = 30 };

static const struct program {
    unsigned long seed;
    int (*start)(void);
    bool has_state;
    const char *letters;
} programs[] = {
#include "table.h"
};

// Bytes of one sort: any, small, extreme, or those that the program names.
static unsigned char draw(unsigned sort, const char *letters) {
    switch (sort) {
    case 0: return below(256);
    case 1: return below(4);
    case 2: return below(20);
    case 3: return 255 - below(2);
    default: return letters[below(strlen(letters))];
    }
}

static void feed(const struct program *program, int run) {
    static const unsigned lengths[] = {3, 6, 12, 40, 130, 130, 600, 4200};
    static unsigned char input[4200];
    chance = program->seed * RUNS + run;
    is_short_of_memory = run % 5 == 4;
    unsigned length = lengths[below(8)], sorts[2] = {below(6), below(6)}, rarity = 1 + below(40);
    length = below(2) ? length : below(length);
    bool repeats = below(4) == 0;
    for (unsigned at = 0; at < length; at++) {
        bool is_rare = at < 3 || below(rarity) == 0;
        input[at] = repeats && !is_rare ? input[at - 1] : draw(sorts[is_rare], program->letters);
    }
    fflush(stdin);
    if (ftruncate(0, 0) != 0 || pwrite(0, input, length, 0) != length) abort();
    rewind(stdin);
}

static bool faults(const struct program *program, int first, int end) {
    if (fork() == 0) {
        // A mutant may never end.
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 2000 * (end - first) + 20000}, NULL);
        for (int run = first; run < end; run++) feed(program, run), program->start();
        _exit(0);
    }
    int status;
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) == FAULT : WTERMSIG(status) == SIGSEGV;
}

int main(void) {
    int results = dup(1), nowhere = open("/dev/null", O_WRONLY);
    dup2(memfd_create("input", 0), 0), dup2(nowhere, 1), dup2(nowhere, 2);
    for (const struct program *program = programs; program < *(&programs + 1); program++) {
        bool is_faulty = !program->has_state && faults(program, 0, RUNS);
        for (int run = 0; program->has_state && run < RUNS_WITH_STATE && !is_faulty; run++)
            is_faulty = faults(program, run, run + 1);
        if (is_faulty) dprintf(results, "%lu\n", program->seed);
    }
}
