// Unwritten bytes are copied, masked and compared in ways that decide nothing.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <sstream>
#include <variant>
#include <vector>

struct Padded { char tag; double value; short count; };
struct Large { char tag; long values[5]; };
union Either { char small; long large; void *pointer; };

__attribute__((noinline)) static std::optional<int> half(int value) {
    if (value % 2)
        return std::nullopt;
    return value / 2;
}

__attribute__((noinline)) static Either pass(Either either) { return either; }
__attribute__((noinline)) static int tag_of(Large large) { return large.tag; }

__attribute__((noinline)) static int add(int count, ...) {
    va_list rest;
    va_start(rest, count);
    int sum = 0;
    while (count--)
        sum += va_arg(rest, int);
    va_end(rest);
    return sum;
}

int main(int count, char **) {
    std::vector<Padded> rows;
    std::map<int, std::variant<char, Padded, std::string>> table;
    for (int i = 0; i < 300; i++) {
        Padded row;
        row.tag = i % 7, row.value = i, row.count = half(i).value_or(-1);
        rows.push_back(row);
        if (i % 3) table[i % 17] = row; else table[i % 17] = 'c';
    }
    std::sort(rows.begin(), rows.end(), [](Padded a, Padded b) { return a.tag != b.tag ? a.tag < b.tag : a.value < b.value; });
    std::ostringstream text;
    for (auto [key, value] : table)
        text << key << value.index() << rows[key].count;
    Either either;
    either.small = count;
    Large large;
    large.tag = count;
    unsigned bits, *volatile alias = &bits;
    *alias = (*alias & ~0xfu) | 5;
    char name[32];
    std::strcpy(name, "short");
    if (pass(either).small == 1 && (*alias & 7) == 5 && *alias != 0 && tag_of(large) == 1 && std::strlen(name) == 5)
        std::printf("%s %d\n", text.str().c_str(), add(8, 1, 2, 3, 4, 5, 6, 7, 8));
}
