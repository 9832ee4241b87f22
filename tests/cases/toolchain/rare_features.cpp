// Coroutines, exceptions, member pointers and much of the standard library pass through every check unchanged.
//@ flags: -std=c++20
#include <any>
#include <bitset>
#include <charconv>
#include <coroutine>
#include <cstdio>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

struct Counter {
    struct promise_type {
        int value;
        Counter get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        std::suspend_always yield_value(int next) { return value = next, std::suspend_always{}; }
        void return_void() {}
        void unhandled_exception() { throw; }
    };
    std::coroutine_handle<promise_type> handle;
    ~Counter() { handle.destroy(); }
};

static Counter count_to(int last) {
    char seen[8];
    for (int i = 0; i < last; i++) {
        seen[i] = i;
        co_yield seen[i] + std::to_string(i).size();
    }
}

struct Base { virtual ~Base() = default; virtual int weight() const { return 1; } bool is_set = true; };
struct Left : virtual Base { int weight() const override { return 2; } };
struct Both : Left, virtual Base { char unused; };

__attribute__((noinline)) static std::optional<short> parse(const std::string &text) {
    short number;
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
        throw std::invalid_argument(text);
    return number > 5 ? std::optional(number) : std::nullopt;
}

int main(int count, char **) {
    int sum = 0;
    for (Counter counter = count_to(4 + count); counter.handle.resume(), !counter.handle.done();)
        sum += counter.handle.promise().value;
    std::vector<bool> flags;
    std::deque<std::variant<std::monostate, bool, double>> mixed;
    std::unordered_map<std::string, std::any> table;
    for (const char *text : {"7", "3", "x"}) {
        try {
            auto number = parse(text);
            flags.push_back(number.has_value()), flags.insert(flags.begin(), number == 7);
            mixed.emplace_front(flags.back());
            table[text] = number;
        } catch (const std::exception &error) {
            sum += *error.what();
        }
    }
    auto copy = flags;
    std::function<int(const Base &)> weigh = &Base::weight;
    std::shared_ptr<Base> both(new Both);
    sum += weigh(*both) + dynamic_cast<Both &>(*both).is_set + (copy == flags) + std::bitset<70>(sum).count();
    sum += std::any_cast<std::optional<short>>(table["3"]).value_or(9) + (mixed[0] < mixed[1]);
    std::printf("%d\n", sum);
}
