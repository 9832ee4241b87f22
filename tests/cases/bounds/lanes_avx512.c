//@ modes: cc run
//@ flags: -mavx512f
//@ cpu: avx512f
//@ clang: 19 22
#include <immintrin.h>
#include <stdio.h>
#include <stdlib.h>
int main(int one, char **words) {
    int *values = calloc(5, sizeof *values);
    __mmask16 lanes = (1 << (4 + one + BAD)) - 1;
    __m512i order = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    _mm512_mask_storeu_epi32(values - 2, lanes << 2, order); //~ out-of-bounds: write
    _mm512_mask_compressstoreu_epi32(values, lanes << 7, order); //~ out-of-bounds: write
    _mm512_mask_i32scatter_epi32(values, lanes, order, order, 4); //~ out-of-bounds: write of 4 bytes
    printf("%d\n", _mm512_reduce_add_epi32(_mm512_maskz_loadu_epi32(lanes, values))); //~ out-of-bounds: read
    free(values);
}
