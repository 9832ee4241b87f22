// The constructor forgets a `bool`, which is one finding and not also an invalid value.
#include <cstdio>
#include <memory>
#include <string>

struct Job {
    std::string name;
    bool is_done;
    explicit Job(const char *name) : name(name) {
        if (!BAD)
            is_done = false;
    }
};

int main() {
    auto job = std::make_unique<Job>("a name that is too long to be kept inline");
    if (job->is_done) //~ uninitialized
        std::puts(job->name.c_str());
}
