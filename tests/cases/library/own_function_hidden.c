// Another unit of the program defines the function, and no table of dynamic symbols says so.
//@ unit: OWN -fvisibility=hidden
#include <stdlib.h>

#ifdef OWN
int revoke(const char *token) {
    return token[0];
}
#else
int revoke(const char *token);

int main(void) {
    char *token = malloc(1);
    token[0] = 3;
    int status = revoke(token);
    free(token);
    return status;
}
#endif
