// A format and its arguments are passed on in a va_list.
//@ modes: prove
#include <stdarg.h>
#include <stdio.h>
static void say(const char *format, ...) {
    char text[32];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list); //~ null-dereference
    va_end(list);
    puts(text);
}
int main(void) { say("%s: %d", BAD ? NULL : "read", getchar()); }
