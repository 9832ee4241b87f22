// With an empty mask, a load may have any address.
//@ modes: run
//@ opt: -O1
//@ cpu: avx2
//@ flags: -mavx2
#include <immintrin.h>

int main(void) {
    static const int *volatile wild[] = {(int *)0xdeadbeefdeadbeef, (int *)0x700000000000, 0};
    volatile int none = 0;
    int sum = 0;
    for (int i = 0; i < 3; i++) sum += _mm_cvtsi128_si32(_mm_maskload_epi32(wild[i], _mm_set1_epi32(none)));
    return sum;
}
