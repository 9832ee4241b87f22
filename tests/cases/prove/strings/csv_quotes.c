// A quoted field, in which a quote is doubled.
//@ modes: prove
//@ known-miss: prove
#include <stdbool.h>
#include <stdio.h>
static const char *field(const char *in, char *out, size_t room) {
    size_t used = 0;
    bool quoted = *in == '"';
    for (in += quoted; *in && (quoted || *in != ','); in++) { //~ out-of-bounds
        if (*in == '"' && (in[1] == '"' || BAD)) in++;
        else if (*in == '"') { quoted = false; continue; }
        if (used + 1 < room) out[used++] = *in;
    }
    out[used] = 0;
    return *in ? in + 1 : NULL;
}
int main(void) {
    char line[400], value[50];
    if (!fgets(line, sizeof line, stdin)) return 0;
    for (const char *rest = line; rest; puts(value)) rest = field(rest, value, sizeof value);
}
