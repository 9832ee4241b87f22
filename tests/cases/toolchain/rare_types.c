// Types and statements that few programs have, each partly unwritten, pass through every check unchanged.
//@ opt: -O0 -O1 -O3 -Os
//@ flags: -lm -latomic
#include <complex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline)) static
typedef int Ints __attribute__((vector_size(16)));
typedef char Wide __attribute__((vector_size(128)));
typedef float Three __attribute__((ext_vector_type(3)));
typedef struct { float x, y; char tag; } Mixed;
typedef struct __attribute__((packed)) { char tag; long number : 41, rest : 20; void *pointer; } Packed;
typedef struct { long double real; _BitInt(77) odd; } Large;
typedef struct {} Empty;

static jmp_buf landing;
volatile int one = 1;

APART Mixed mixed(int has_y) { Mixed it; it.x = 2; if (has_y) it.y = 3; return it; }
APART Large large(Large it, Empty nothing) { (void)nothing; it.odd = it.odd * 3 + 1; return it; }
APART Three three(Three it) { it.z = it.x + 1; return it; }
APART int lanes(int count) { Ints it; it[0] = count, it[2] = 4; it += it; return it[0] + __builtin_shufflevector(it, it, 2, 0)[0]; }
APART int wide(void) { Wide it, *volatile alias = &it; it[one] = 5; Wide copy = *alias; return copy[one]; }
APART double _Complex turn(double _Complex it) { return it * I; }
APART __float128 quad(__float128 it, _Float16 half, __int128 number) { return it + half + (long)(number >> 64); }
APART int count_down(int left, int sum) { if (!left) return sum; __attribute__((musttail)) return count_down(left - 1, sum + left); }
APART void leave(int code) { longjmp(landing, code); }

APART double rest(int count, ...) {
    va_list list, copy;
    va_start(list, count);
    va_copy(copy, list);
    Mixed first = va_arg(copy, Mixed);
    long double second = va_arg(copy, long double);
    va_end(copy), va_end(list);
    return first.x + second;
}

APART int jumps(int choice) {
    static void *const labels[] = {&&low, &&high};
    int result;
    __asm__ goto("movl $7, %0; testl %1, %1; jz %l[done]" : "=&r"(result) : "r"(choice) : "cc" : done);
    goto *labels[choice & 1];
low:
    result += 1;
high:
    result += 2;
done:
    return result;
}

APART int atomics(void) {
    struct { _Atomic char small; _Atomic long number; _Atomic(Mixed) whole; } *it = malloc(sizeof *it);
    atomic_init(&it->number, 1);
    atomic_store(&it->small, 2);
    atomic_store(&it->whole, mixed(1));
    long expected = 0;
    while (!atomic_compare_exchange_weak(&it->number, &expected, 9)) {}
    Mixed whole = it->whole;
    int sum = atomic_fetch_add(&it->small, 1) + expected + whole.y;
    free(it);
    return sum;
}

int main(void) {
    Packed *packed = malloc(sizeof *packed);
    packed->number = -5 * one, packed->pointer = packed;
    Large start;
    start.odd = one;
    Three side;
    side.x = one;
    volatile int kept = 4;
    if (!setjmp(landing))
        leave(kept);
    printf("%g %d %g %d %d\n", mixed(0).x, (int)large(start, (Empty){}).odd, three(side).z, lanes(one), wide());
    printf("%g %g %d %g\n", cimag(turn(one)), (double)quad(one, 2, 3), count_down(9 * one, 0), rest(2, mixed(0), 1.5L));
    printf("%d %d %d %ld %d\n", jumps(0), jumps(one), atomics(), (long)packed->number, packed->pointer == packed);
    free(packed);
}
