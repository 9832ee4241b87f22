// A program counter and a stack, both checked.
//@ modes: prove
#include <stdio.h>
int main(void) {
    unsigned char code[256];
    size_t size = fread(code, 1, sizeof code, stdin), pc = 0;
    unsigned stack[16], registers[4] = {0}, *top = stack;
    for (int fuel = 10000; fuel-- && pc < size;) switch (code[pc++]) {
        case 0: if (pc == size || top == stack + 16) return 1; *top++ = code[pc++]; break;
        case 1: if (top - stack < 2) return 1; top--, top[-1] += *top; break;
        case 2: if (pc == size || top == stack) return 1; registers[code[pc++] % 4] = *--top; break;
        case 3: if ((!BAD && pc == size) || top == stack) return 1; pc = *--top ? code[pc] : pc + 1; break; //~ out-of-bounds
    }
    return registers[0] == 1;
}
