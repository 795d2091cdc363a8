// hnswlib. The variant is M, and the setting is `ef`.
#include <hnswlib/hnswlib.h>

#include "method.hpp"

namespace {

constexpr size_t EF_CONSTRUCTION = 200;

struct Hnswlib : Method {
    using Graph = hnswlib::HierarchicalNSW<float>;

    size_t width; // Its widest kernels need a multiple of 16.
    hnswlib::L2Space space{width};
    std::unique_ptr<Graph> graph;
    std::vector<float> queries;

    explicit Hnswlib(const Recipe &recipe) : width((recipe.points.width + 15) / 16 * 16) {
        recipe.obtain(
            "hnswlib", [&](const std::string &path) { graph = std::make_unique<Graph>(&space, path); },
            [&] { build(recipe); }, [&](const std::string &path) { graph->saveIndex(path); });
    }

    void build(const Recipe &recipe) {
        std::vector<float> points = floats_of(recipe.points, width);
        graph = std::make_unique<Graph>(&space, recipe.points.size(), std::stoul(recipe.variant), EF_CONSTRUCTION);
        for (size_t row = 0; row < recipe.points.size(); row++) graph->addPoint(&points[row * width], row);
    }

    void prepare(const Settings &settings, const Points &asked) override {
        graph->setEf(static_cast<size_t>(settings.at("ef")));
        queries = floats_of(asked, width);
    }

    void search(size_t count, int64_t *ids) override {
        for (size_t query = 0; query < count; query++) {
            int64_t *next = &ids[query * K];
            for (auto found = graph->searchKnn(&queries[query * width], K); !found.empty(); found.pop())
                *next++ = static_cast<int64_t>(found.top().second);
        }
    }
};

} // namespace

std::unique_ptr<Method> new_hnswlib(const Recipe &recipe) {
    return std::make_unique<Hnswlib>(recipe);
}
