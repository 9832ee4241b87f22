int from_shared(const int *row, int slot) {
    return row[slot] - 1;
}
