// Every bug is compiled in, and $PLANTED_BUG switches one on. $PLANTED_LOG gets the number of each that a run reaches.
#pragma once
#ifdef __cplusplus
extern "C" {
#endif

// The C library's headers must not be read before the project has chosen its feature macros.
char *planted_getenv(const char *) __asm__("getenv");
int planted_atoi(const char *) __asm__("atoi");
void planted_free(void *) __asm__("free");
int planted_open(const char *, int, ...) __asm__("open");
int planted_print(int, const char *, ...) __asm__("dprintf");

static int planted_bug = -1, planted_log = -1;

__attribute__((constructor(101))) static void planted_start(void) {
    enum { WRITE_AND_APPEND = 02001 };
    if (planted_getenv("PLANTED_BUG"))
        planted_bug = planted_atoi(planted_getenv("PLANTED_BUG"));
    if (planted_getenv("PLANTED_LOG"))
        planted_log = planted_open(planted_getenv("PLANTED_LOG"), WRITE_AND_APPEND);
}

__attribute__((unused)) static int planted(int number, char *is_logged) {
    if (planted_log >= 0 && !*is_logged)
        *is_logged = planted_print(planted_log, "%d\n", number) > 0;
    return number == planted_bug;
}

#define PLANTED(number) __extension__({ static char is_logged; planted(number, &is_logged); })
#define FREED_EARLY(number, allocation) \
    __extension__({ __auto_type fresh = allocation; if (PLANTED(number)) planted_free((void *)fresh); fresh; })

#ifdef __cplusplus
}
#endif
