// Masked and gathering accesses touch only their enabled lanes.
//@ modes: cc run
//@ flags: -mavx2
//@ cpu: avx2
#include <immintrin.h>
#include <stdio.h>
#include <stdlib.h>
int main(int one, char **words) {
    int *values = calloc(5, sizeof *values);
    __m256i order = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(4 + one + BAD), order);
    __m256i loaded = _mm256_maskload_epi32(values, mask); //~ out-of-bounds: read
    _mm256_maskstore_epi32(values, mask, _mm256_add_epi32(loaded, order)); //~ out-of-bounds: write
    loaded = _mm256_mask_i32gather_epi32(order, values, order, mask, 4); //~ out-of-bounds: read of 4 bytes
    printf("%d\n", _mm256_extract_epi32(loaded, 4));
    free(values);
}
