int from_archive(const int *row, int slot) {
    return row[slot] - 2;
}
