// Unwritten bits that decide nothing are no finding.
//@ modes: run
//@ flags: -w -lm
#include <emmintrin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

struct padded { char tag; long value; short small; };
#define KEEP(p) ({ __asm__ volatile("" : : "r"(p) : "memory"); })

// A leaf that keeps saved registers and locals below the stack pointer.
__attribute__((noinline)) static long leaf(long n) {
    volatile long scratch[6];
    __asm__ volatile("" : : : "rbx", "r12", "r15");
    for (int i = 0; i < 6; i++) scratch[i] = n + i;
    return scratch[n % 6];
}

int main(void) {
    struct padded *first = malloc(sizeof *first), second;
    first->tag = 1, first->value = 2, first->small = 3;
    KEEP(first);
    second = *first;
    KEEP(&second);
    volatile unsigned *word = malloc(4), zero = 0;
    *(volatile unsigned char *)word = 0x41;
    printf("%d %ld %d %d %d\n", second.tag, leaf(second.value), *word == 0, (*word + 1 & 0xff) == 0x42, *word * zero == 0);
    for (int length = 0; length < 70; length++) {
        char *text = malloc(length + 1), copy[80];
        wchar_t *wide = malloc((length + 1) * sizeof *wide);
        memset(text, 'x', length), wmemset(wide, L'x', length);
        text[length] = wide[length] = 0;
        KEEP(text), KEEP(wide);
        strcat(strcpy(copy, text), "y");
        printf("%zu %zu %d %d %d %zu\n", strlen(text), wcslen(wide), strcasecmp(text, copy) < 0, !strstr(text, "xy"),
               !strrchr(text, 'y'), strspn(copy, "x"));
        // An aligned load that runs past the block cannot fault.
        __m128i tail = _mm_load_si128((__m128i *)(text + length / 16 * 16));
        printf("%d\n", __builtin_ctz(_mm_movemask_epi8(_mm_cmpeq_epi8(tail, _mm_setzero_si128()))));
        free(text), free(wide);
    }
    free(first), free((void *)word);
}
