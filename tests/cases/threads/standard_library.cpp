// Local statics, futures, shared_ptr and call_once order accesses, with the system's libstdc++.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
#include "turns.h"
#include <future>
#include <memory>

int by_static, by_future, by_count, by_once;
static std::promise<int> promise;
static std::future<int> future = promise.get_future();
static std::once_flag once;

struct Reader {
    ~Reader() { printf("%d\n", by_count); } //~ data-race: `by_count`
};
static std::shared_ptr<Reader> theirs = std::make_shared<Reader>(), ours = theirs;

static void use_static() { static volatile int made = (by_static = getpid() > 0); }
static void use_once() { std::call_once(once, [] { by_once = 1; }); }

int main() {
    in_turn([] { use_static(); if (BAD) by_static = 2; }, [] { use_static(); printf("%d\n", by_static); }); //~ data-race: `by_static`
    in_turn([] { use_once(); if (BAD) by_once = 2; }, [] { use_once(); printf("%d\n", by_once); }); //~ data-race: `by_once`
    in_turn([] { by_future = 1; promise.set_value(1); if (BAD) by_future = 2; }, [] { future.get(); printf("%d\n", by_future); }); //~ data-race: `by_future`
    in_turn([] { by_count = 1; theirs.reset(); if (BAD) by_count = 2; }, [] { ours.reset(); });

    auto failing = std::async(std::launch::async, []() -> int { throw std::runtime_error("thrown across threads"); });
    try {
        failing.get();
    } catch (const std::exception &error) {
        puts(error.what());
    }
    // Each pair is new, although it is where the last one was.
    for (int round = 0; round < 2; round++) {
        std::mutex pair[2];
        std::lock_guard outer(pair[round]), inner(pair[1 - round]);
    }
}
