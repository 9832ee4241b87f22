// What the C library exports but its headers do not declare here. GCC holds the first group to its built-in functions.
#include <stdarg.h>
#include <stddef.h>

void *__memcpy_chk(void *, const void *, size_t, size_t);
void *__memmove_chk(void *, const void *, size_t, size_t);
void *__mempcpy_chk(void *, const void *, size_t, size_t);
void *__memset_chk(void *, int, size_t, size_t);
char *__strcpy_chk(char *, const char *, size_t);
char *__stpcpy_chk(char *, const char *, size_t);
char *__strcat_chk(char *, const char *, size_t);
char *__strncpy_chk(char *, const char *, size_t, size_t);
char *__stpncpy_chk(char *, const char *, size_t, size_t);
char *__strncat_chk(char *, const char *, size_t, size_t);

// These are declared only for older or stricter standards.
char *gets(char *);
char *__gets_chk(char *, size_t);
int __xpg_strerror_r(int, char *, size_t);
