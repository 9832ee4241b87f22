// Index 26 jumps the gap after `table` and lands in valid memory.
static void fill(int *row, int slot) {
    row[slot] = 1; //~ out-of-bounds: 64 bytes past the end of `table`
}
int main(void) {
    int table[10] = {0}, limits[64] = {0};
    fill(table, BAD ? 26 : 9);
    return table[0] + limits[0];
}
