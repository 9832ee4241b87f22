// Index 26 jumps the gap after `table`. At -O2 the store would be folded away.
//@ clang: 19 22
static void fill(int *row, int slot) {
    row[slot] = 1; //~ out-of-bounds block.name=table: 64 bytes past the end of `table`
}
int main(void) {
    int table[10] = {0}, limits[64] = {0};
    fill(table, BAD ? 26 : 9);
    return table[0] + limits[0];
}
