//@ modes: cc run light
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    char *word = malloc(BAD ? 4 : 8), *line = malloc(BAD ? 8 : 9), *name = malloc(4), all[200];
    memcpy(name, BAD ? "name" : "nam", 4);
    sscanf("longer", "%s", word); //~ out-of-bounds blame=caller block.size=4
    sprintf(line, "%f", 0.5); //~ out-of-bounds blame=caller block.size=8
    // More arguments than there are registers, of every class.
    snprintf(all, sizeof all, "%d %d %d %d %Lg %g %g %g %g %g %g %g %g %g %.4s", 1, 2, 3, 4, 5.0L, 1., 2., 3., 4., 5.,
             6., 7., 8., 9., name);
    puts(all);
    snprintf(all, sizeof all, "%d %d %d %d %Lg %s", 1, 2, 3, 4, 5.0L, name); //~ out-of-bounds: `snprintf` reads 5 bytes
    free(word), free(line), free(name);
}
