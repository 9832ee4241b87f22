// Seeded stores and copies of many sizes and alignments leave unwritten just the bytes that a plain model says.
//@ flags: -fno-strict-aliasing
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((weak)) long __msan_test_shadow(const void *, size_t);

enum { SIZE = 320, ROUNDS = 150, STEPS = 12 };

static unsigned char *memory, model[SIZE];
static unsigned long seed = 1;

static int below(int limit) { return ((seed = seed * 6364136223846793005 + 1) >> 33) % limit; }
static int place(int size, int alignment) { return below(SIZE - size + 1) / alignment * alignment; }

// A scalar that is stored over a part of its own source counts as written there, so that is left out.
#define MOVES(name, Type, stores)                                                                                      \
    __attribute__((noinline)) static void name(int choice) {                                                           \
        int to = place(sizeof(Type), _Alignof(Type)), from = place(sizeof(Type), _Alignof(Type));                      \
        if (choice == 0) {                                                                                             \
            *(Type *)(memory + to) = (Type){stores};                                                                   \
            memset(model + to, 1, sizeof(Type));                                                                       \
            return;                                                                                                    \
        }                                                                                                              \
        from = choice == 2 && to > 8 ? to - 3 : from;                                                                  \
        int overlaps = abs(to - from) < (int)sizeof(Type);                                                             \
        if (overlaps && sizeof(Type) == _Alignof(Type))                                                                \
            return;                                                                                                    \
        if (choice == 1 && !overlaps)                                                                                  \
            *(Type *)(memory + to) = *(Type *)(memory + from);                                                         \
        else                                                                                                           \
            memmove(memory + to, memory + from, sizeof(Type));                                                         \
        memmove(model + to, model + from, sizeof(Type));                                                               \
    }

typedef struct { char bytes[7]; } Seven;
typedef struct { short halves[3]; } Shorts;
typedef struct { int numbers[3]; } Ints;
typedef struct { long words[5]; } Words;
typedef struct { long words[17]; } Long;

MOVES(chars, char, 1)
MOVES(shorts, short, 2)
MOVES(ints, int, 3)
MOVES(longs, long, 4)
MOVES(doubles, double, 5)
MOVES(sevens, Seven, {1})
MOVES(three_shorts, Shorts, {1})
MOVES(three_ints, Ints, {1})
MOVES(five_words, Words, {1})
MOVES(many_words, Long, {1})

static void any_size(int choice) {
    int size = below(200), to = place(size, 1), from = place(size, 1);
    if (choice == 0)
        memset(memory + to, 0, size / 4), memset(model + to, 1, size / 4);
    else
        memmove(memory + to, memory + from, size), memmove(model + to, model + from, size);
}

int main(void) {
    void (*const moves[])(int) = {chars,        shorts,     ints,       longs,      doubles, sevens,
                                  three_shorts, three_ints, five_words, many_words, any_size};
    for (int round = 0; round < ROUNDS; round++) {
        memory = malloc(SIZE);
        memset(model, 0, SIZE);
        for (int step = 0; step < STEPS; step++) {
            int kind = below(sizeof moves / sizeof *moves), choice = below(3);
            moves[kind](choice);
            for (int at = 0; __msan_test_shadow && at < SIZE; at++)
                if ((__msan_test_shadow(memory + at, 1) < 0) != model[at])
                    return printf("round %d, move %d.%d: byte %d should be %d\n", round, kind, choice, at, model[at]), 1;
        }
        free(memory);
    }
}
