//@ modes: cc run light
//@ flags: -lz
#include <stdio.h>
#include <zlib.h>

int main(void) {
    FILE *stream = fopen("/dev/zero", "r");
    gzFile packed = gzopen("/dev/null", "r");
    if (BAD) {
        fclose(stream);
        gzclose(packed);
    }
    int at_end = feof(stream); //~ use-after-free blame=caller: `feof`
    at_end += gzeof(packed); //~ use-after-free blame=caller: `gzeof`
    if (!BAD) {
        fclose(stream);
        gzclose(packed);
    }
    return at_end;
}
