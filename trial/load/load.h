#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

static inline size_t size_of_job(int argc, char **argv) {
    REQUIRE(argc == 2);
    return strtoul(argv[1], NULL, 10);
}

static inline uint32_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return *seed >> 33;
}

// A new string. Most are short, and a few take many pages.
static inline char *new_text(uint64_t *seed) {
    size_t length = next_random(seed) % (next_random(seed) % 512 ? 200 : 200000);
    char *text = malloc(length + 1);
    REQUIRE(text);
    memset(text, 'x', length);
    text[length] = 0;
    return text;
}

enum { KEPT = 64 };

// Replaces `count` of the strings, and gives the length of those that went.
static inline size_t churn(char *texts[KEPT], uint64_t *seed, size_t count) {
    size_t total = 0;
    while (count--) {
        char **place = &texts[next_random(seed) % KEPT];
        total += *place ? strlen(*place) : 0;
        free(*place);
        *place = new_text(seed);
    }
    return total;
}

static inline void free_all(char *texts[KEPT]) {
    for (int i = 0; i < KEPT; i++)
        free(texts[i]);
}
