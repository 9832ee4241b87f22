/* What a program can ask of memtether.
 *
 * The header can be copied into a project. Without memtether, each call does nothing and gives zero. */
#ifndef MEMTETHER_H
#define MEMTETHER_H

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__linux__) && defined(__GNUC__)
int __memtether_check_leaks(int) __attribute__((weak));
void __memtether_ignore_leak(const void *) __attribute__((weak));
#define MEMTETHER_ASK_(function, argument, otherwise) (function ? function(argument) : (otherwise))
#else
#define MEMTETHER_ASK_(function, argument, otherwise) ((void)(argument), (otherwise))
#endif

/* Reports the blocks that have been lost since the last check. Returns how many findings that makes. */
static __inline int memtether_check_leaks(void) { return MEMTETHER_ASK_(__memtether_check_leaks, 0, 0); }

/* The same, and also reports every block that is still reachable. */
static __inline int memtether_check_reachable(void) { return MEMTETHER_ASK_(__memtether_check_leaks, 1, 0); }

/* The block that this points into is no leak, and nor is anything that it points to. */
static __inline void memtether_ignore_leak(const void *block) { MEMTETHER_ASK_(__memtether_ignore_leak, block, (void)0); }

#ifdef __cplusplus
}
#endif
#endif
