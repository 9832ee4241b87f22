// Contexts are exact, handlers may change them, and calls are restarted.
//@ modes: run
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

extern char faulting[], resumed[];
static volatile sig_atomic_t ticks, is_exact, is_on_own_stack;
static char *own_stack;
static int channel[2];

static void on_fault(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    is_exact = registers[REG_RIP] == (greg_t)faulting && registers[REG_RCX] == 42 && info->si_addr == (void *)24;
    is_on_own_stack = (char *)&signal > own_stack && (char *)&signal < own_stack + 65536;
    registers[REG_RIP] = (greg_t)resumed, registers[REG_RCX] = 7;
}

static void on_tick(int signal) {
    if (++ticks == 60) write(channel[1], "x", 1);
}

int main(void) {
    sigaltstack(&(stack_t){.ss_sp = own_stack = malloc(65536), .ss_size = 65536}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    long value = 42;
    __asm__ volatile("stc\nfaulting: adc (%1), %0\nresumed: adc $0, %0" : "+c"(value) : "r"(24L) : "memory");
    printf("%d %d %ld\n", is_exact, is_on_own_stack, value);

    pipe(channel);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    double sum = 0;
    long count = 0;
    for (; ticks < 40; count++) {
        double *volatile box = malloc(sizeof *box);
        *box = 2, sum += *box;
        free(box);
    }
    char byte;
    printf("%d %zd\n", sum == 2.0 * count, read(channel[0], &byte, 1));
}
