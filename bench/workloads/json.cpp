// Builds JSON documents, writes them out, parses them back and queries them, with the standard containers.
#include "common.h"
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

using nlohmann::json;

static json make_order(uint64_t *seed, int id) {
    json items = json::array();
    for (uint32_t left = next_random(seed) % 5 + 1; left > 0; left--)
        items.push_back({{"sku", "item-" + std::to_string(next_random(seed) % 3000)},
                         {"price", next_random(seed) % 10000 / 100.0},
                         {"quantity", next_random(seed) % 9 + 1}});
    return {{"id", id},
            {"month", next_random(seed) % 12 + 1},
            {"paid", next_random(seed) % 4 != 0},
            {"customer", {{"name", "Customer \"" + std::to_string(next_random(seed)) + "\" of Zürich"}, {"vat", nullptr}}},
            {"items", std::move(items)}};
}

int main() {
    uint64_t seed = 1;
    std::vector<double> totals(12);
    std::map<std::string, int> sold;
    size_t bytes = 0;
    for (int batch = 0; batch < 8; batch++) {
        json orders = json::array();
        for (int id = 0; id < 5000; id++)
            orders.push_back(make_order(&seed, id));
        std::string text = orders.dump(batch % 2 ? 2 : -1);
        json parsed = json::parse(text);
        REQUIRE(parsed == orders);
        bytes += text.size();
        for (const json &order : parsed) {
            int month = order["month"];
            for (const json &item : order["items"]) {
                totals[month - 1] += item["price"].get<double>() * item["quantity"].get<int>();
                sold[item["sku"]] += item["quantity"].get<int>();
            }
        }
    }
    printf("%zu %zu %s\n", bytes, sold.size(), json(totals).dump().c_str());
}
