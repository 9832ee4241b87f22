// A call must meet one of two contracts.
//@ modes: prove
#include <string.h>
/* memtether: length(s: string, n: int) -> int; requires n < 0
 *            length(s: reads n, n: int) -> int; requires n >= 0 */
int length(const char *s, int n) { return n < 0 ? (int)strlen(s) : n > 0 && s[n - 1]; }
int main(void) {
    char raw[4] = {1, 2, 3, 4};
    return length("text", -1) + length(raw, BAD ? 5 : 4); //~ bad-argument: one of its contracts
}
