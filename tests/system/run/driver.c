// Calls the generated functions, which are listed on standard input as "ADDRESS OFFSET SIZE".
//
// `driver states` prints a digest of all that each leaves behind.
// `driver bits SHADOW` makes each of some bits in that part of the state unwritten, and names a function that calls a
// result written although the bit decides it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct state {
    uint64_t general[16], vectors[32][8], masks[8], memory[16], conditions[2], flags;
};

__attribute__((section(".state"), aligned(64))) struct state state;
__asm__(".pushsection .generated, \"ax\"\n.incbin \"generated.bin\"\n.popsection\n"
        "call_generated:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15\npush %\\r\n.endr\n"
        "fninit\n.rept 8\nfldpi\n.endr\nfstp %st\nfstp %st\n"
        "call *%rdi\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\npop %\\r\n.endr\n"
        "ret\n");
void call_generated(uint64_t function);

static sigjmp_buf escape;
static uint64_t fault[20], seed = 1;

static void on_fault(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    memcpy(fault, registers, (REG_RIP + 1) * sizeof *registers);
    fault[REG_RSP] = (uint64_t)info->si_addr + info->si_code;
    fault[REG_EFL] = signal;
    siglongjmp(escape, 1);
}

static uint64_t next(void) {
    seed ^= seed << 13, seed ^= seed >> 7, seed ^= seed << 17;
    return seed;
}

static void randomize(struct state *into) {
    uint64_t *words = (uint64_t *)into;
    for (size_t i = 0; i < sizeof *into / 8; i++)
        words[i] = next() % 4 ? next() : next() % 3 ? next() % 70 : -(next() % 3);
    into->flags = (next() & 0x8d5) | 2;
}

// Returns whether it ended without a fault.
static int call(uint64_t function) {
    if (sigsetjmp(escape, 0))
        return 0;
    call_generated(function);
    return 1;
}

static uint64_t digest(const void *start, size_t size, uint64_t sum) {
    for (const uint64_t *word = start; size >= 8; size -= 8)
        sum = (sum << 7 | sum >> 57) * 31 + *word++;
    return sum;
}

static void print_state(uint64_t function) {
    static _Alignas(16) unsigned char x87[512];
    randomize(&state);
    memset(fault, 0, sizeof fault);
    call(function);
    __asm__ volatile("fxsave %0; fninit" : "=m"(x87));
    printf("%lx %lx %lx %lx\n", function, digest(&state, sizeof state, 0), digest(fault, sizeof fault, 0), digest(x87 + 32, 128, 0));
}

// Returns how many of the bits decided anything.
static int try_bits(uint64_t function, int offset, int size, int memory, off_t shadow) {
    static struct state input, outputs[2], unwritten[2];
    int deciding = 0;
    for (int attempt = 0; attempt < 3; attempt++) {
        randomize(&input);
        int bit = offset * 8 + next() % (attempt ? size * 8 : 8);
        for (int value = 0; value < 2; value++) {
            ((unsigned char *)&input)[bit / 8] ^= 1 << bit % 8;
            state = input;
            unsigned char mark = 1 << bit % 8;
            if (pwrite(memory, &mark, 1, shadow + bit / 8) != 1)
                exit(2);
            int has_ended = call(function);
            __asm__ volatile("fninit");
            static const struct state written;
            if (pread(memory, &unwritten[value], sizeof state, shadow) < 0 || pwrite(memory, &written, sizeof state, shadow) < 0)
                exit(2);
            if (!has_ended)
                return deciding;
            outputs[value] = state;
        }
        const uint64_t *first = (void *)outputs, *second = (void *)(outputs + 1), *marks = (void *)unwritten;
        size_t words = sizeof state / 8;
        deciding += memcmp(first, second, sizeof state) != 0;
        for (size_t i = 0; i < words; i++)
            if ((first[i] ^ second[i]) & ~(marks[i] & marks[words + i]))
                return printf("%lx: bit %d decides word %zu\n", function, bit - offset * 8, i), deciding;
    }
    return deciding;
}

int main(int argc, char **argv) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    for (const int *signal = (const int[]){SIGILL, SIGFPE, SIGSEGV, SIGBUS, 0}; *signal; signal++)
        sigaction(*signal, &action, NULL);
    int memory = open("/proc/self/mem", O_RDWR), offset, size, deciding = 0;
    for (uint64_t function; scanf("%lx %d %d", &function, &offset, &size) == 3;)
        if (argc > 2)
            deciding += try_bits(function, offset, size, memory, strtol(argv[2], NULL, 0) + (off_t)&state);
        else
            print_state(function);
    printf("%d deciding\n", deciding);
}
