// A slow path keeps the vector registers of the code around it.
//@ modes: cc run
//@ flags: -mavx2
//@ cpu: avx2
//@ opt: -O2
#include <immintrin.h>
#include <stdio.h>
#include <stdlib.h>
int main(int one, char **words) {
    __m256i sum = _mm256_set1_epi32(one), step = _mm256_setr_epi32(1, 2, 3, 4, 5, 6, 7, one);
    char *start = calloc(1 << 20, 1), *volatile at;
    for (int i = 0; i < 1 << 20; i += 5000) {
        at = start + i - 100000;
        sum = _mm256_add_epi32(_mm256_mullo_epi32(sum, step), _mm256_set1_epi32(at[100000] + 1));
    }
    printf("%d %d\n", _mm256_extract_epi32(sum, 2), _mm256_extract_epi32(sum, 6));
    free(start);
}
