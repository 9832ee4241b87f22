// A library's function has only its contract.
//@ modes: prove
//@ contracts: shop_name(out: writes n fills string, n: size)
#include <string.h>
void shop_name(char *out, size_t n);
int main(void) {
    char name[16];
    shop_name(name, 16 + BAD); //~ out-of-bounds
    return strlen(name);
}
