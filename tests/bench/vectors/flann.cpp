// FLANN's kd-forest. The variant is the number of trees, and the setting is `checks`.
#include <flann/flann.hpp>

#include "method.hpp"

namespace {

struct Flann : Method {
    size_t width;
    std::vector<float> points; // The forest borrows them.
    flann::Index<flann::L2<float>> forest;
    flann::SearchParams effort;
    std::vector<float> queries;

    explicit Flann(const Recipe &recipe)
        : width(recipe.points.width), points(floats_of(recipe.points, width)),
          forest({points.data(), recipe.points.size(), width}, flann::KDTreeIndexParams(std::stoi(recipe.variant))) {
        forest.buildIndex();
    }

    void prepare(const Settings &settings, const Points &asked) override {
        effort.checks = static_cast<int>(settings.at("checks"));
        queries = floats_of(asked, width);
    }

    void search(size_t count, int64_t *ids) override {
        size_t rows[K];
        float distances[K];
        flann::Matrix<size_t> found(rows, 1, K);
        flann::Matrix<float> far(distances, 1, K);
        for (size_t query = 0; query < count; query++) {
            forest.knnSearch({&queries[query * width], 1, width}, found, far, K, effort);
            std::copy_n(rows, K, &ids[query * K]);
        }
    }
};

} // namespace

std::unique_ptr<Method> new_flann(const Recipe &recipe) {
    return std::make_unique<Flann>(recipe);
}
