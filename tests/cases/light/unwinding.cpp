// Exceptions, jumps and cancellation pass through intercepted calls.
//@ modes: light
//@ flags: -lsqlite3 -pthread
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

static std::jmp_buf back;

struct Farewell {
    ~Farewell() { std::puts("unwound"); }
};

static void *wait_for_input(void *stream) {
    Farewell farewell;
    char word[8];
    return std::fscanf(static_cast<FILE *>(stream), "%7s", word) ? nullptr : stream;
}

int main() {
    int numbers[] = {2, 1}, ends[2];
    try {
        std::qsort(numbers, 2, sizeof(int), [](const void *, const void *) -> int { throw 7; });
    } catch (int thrown) {
        std::printf("%d\n", thrown);
    }
    static sqlite3 *db;
    sqlite3_open(":memory:", &db);
    if (!setjmp(back))
        sqlite3_exec(db, "select 1", [](void *, int, char **, char **) -> int { std::longjmp(back, 1); }, nullptr, nullptr);
    pthread_t thread;
    static FILE *stream = pipe(ends) ? nullptr : fdopen(ends[0], "r");
    pthread_create(&thread, nullptr, wait_for_input, stream);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    std::fflush(stdout);
    _exit(0);
}
