// An index that leaves an array member: directly, through a variable, in callees, in loops and in library calls.
//@ clang: 19 22
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct row { char name[8]; int cells[4]; long end; };
struct sheet { struct row rows[2]; struct row spare; long end; } global;
__attribute__((noinline)) static void pad(char *text, int count) {
    while (count--) *text++ = '-'; //~ out-of-bounds block.name=name
}
static void pad_all(char *text, int count) { pad(text, count); }
int main(int count, char **words) {
    struct row *row = calloc(1, sizeof *row);
    int over = count - 1 + BAD;
    row->cells[3 + over] = 1; //~ out-of-bounds block.name=cells
    int *cells = count ? row->cells : &count;
    printf("%d\n", cells[-over]); //~ out-of-bounds
    pad_all(row->name, 8 + over);
    for (int i = 0; i < 4 + over; i++)
        global.spare.cells[i] = i; //~ out-of-bounds: write of 4 bytes
    global.rows[1 + over].cells[0] = 2; //~ out-of-bounds block.name=rows
    strcpy(row->name, BAD ? "12345678" : "1234567"); //~ out-of-bounds blame=caller
    memcpy(row->name, "123456789", 8 + over); //~ out-of-bounds
    free(row);
}
