// Runs an SQL script on a database in memory, and prints its rows.
#include "common.h"
#include <sqlite3.h>

static int print_row(void *unused, int count, char **values, char **names) {
    for (int i = 0; i < count; i++)
        printf("%s%c", values[i] ? values[i] : "", i + 1 < count ? '|' : '\n');
    return 0;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    size_t size;
    char *script = read_file(argv[1], &size);
    sqlite3 *database;
    REQUIRE(sqlite3_open(":memory:", &database) == SQLITE_OK);
    REQUIRE(sqlite3_exec(database, script, print_row, NULL, NULL) == SQLITE_OK);

    // Applications also prepare many small statements.
    for (int i = 0; i < 15000; i++) {
        char *update = sqlite3_mprintf("UPDATE customers SET name = upper(name) || '.' WHERE id = %d", i * 7 % 20000);
        REQUIRE(sqlite3_exec(database, update, NULL, NULL, NULL) == SQLITE_OK);
        sqlite3_free(update);
    }
    REQUIRE(sqlite3_exec(database, "SELECT sum(length(name)) FROM customers", print_row, NULL, NULL) == SQLITE_OK);
    free(script);
    return sqlite3_close(database);
}
