// OpenMP's barriers, critical sections, reductions and tasks order accesses.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
//@ plain: gcc
//@ flags: -fopenmp
//@ env: OMP_WAIT_POLICY=passive
#include "turns.h"
#include <omp.h>

int parts[6], guarded, by_barrier;

static long fibonacci(int n) {
    long a = n, b = 0;
    if (n > 1) {
#pragma omp task shared(a)
        a = fibonacci(n - 1);
#pragma omp task shared(b)
        b = fibonacci(n - 2);
#pragma omp taskwait
    }
    return a + b;
}
int main(void) {
    long sum = 0, number = 0;
    for (int round = 0; round < 3; round++) {
#pragma omp parallel num_threads(6)
        {
#pragma omp for schedule(dynamic)
            for (int i = 0; i < 6; i++)
                parts[i] += i;
#pragma omp for reduction(+ : sum)
            for (int i = 0; i < 6; i++)
                sum += parts[5 - i];
#pragma omp critical
            guarded += sum;
#pragma omp single
            number += fibonacci(9);
        }
    }
#pragma omp parallel num_threads(2)
    {
        int is_first = omp_get_thread_num() == 0;
        if (is_first)
            by_barrier = 1, give_turn(1);
        else
            await_turn(1);
#if !BAD
#pragma omp barrier
#endif
        if (is_first)
            await_turn(2);
        else
            by_barrier = 2, give_turn(2); //~ data-race: `by_barrier`
    }
    printf("%ld %ld %d %d\n", sum, number, guarded, by_barrier);
}
