// A program's own function is not the C library's, whatever its name and shape.
//@ modes: cc run light
//@ unit: OWN shared
#include <stdlib.h>

#ifdef OWN
int revoke(const char *token) {
    return token[0];
}
#else
int revoke(const char *token);

int main(void) {
    char *token = calloc(1, 1);
    token[0] = 3;
    int status = revoke(token);
    free(token);
    return status;
}
#endif
