// Exact search of a whole batch: a matrix product with each `block` of points, and selection while it is in the cache.
#include <cblas.h>

#include <array>
#include <cfloat>
#include <numeric>

#include "method.hpp"

namespace {

// The K highest scores so far, the lowest of them first.
struct Best {
    std::array<std::pair<float, int64_t>, K> entries;

    Best() {
        entries.fill({-FLT_MAX, -1});
    }

    // A score is a product less half the point's squared length, so the nearest point has the highest.
    void offer(const float *products, const float *halves, size_t first_id, size_t count) {
        int better = 0;
        for (size_t i = 0; i < count; i++) better |= products[i] - halves[i] > entries[0].first;
        if (!better) return; // Most runs end here, after a loop with no branch.
        for (size_t i = 0; i < count; i++) {
            if (products[i] - halves[i] <= entries[0].first) continue;
            entries[0] = {products[i] - halves[i], first_id + i};
            for (size_t at = 1; at < K && entries[at] < entries[at - 1]; at++) std::swap(entries[at], entries[at - 1]);
        }
    }
};

struct Blas : Method {
    static constexpr size_t RUN = 128;

    size_t width;
    size_t block = 0;
    std::vector<float> points, halves, queries, products;

    explicit Blas(const Recipe &recipe) : width(recipe.points.width), points(floats_of(recipe.points, width)) {
        for (const float *row = points.data(); row != points.data() + points.size(); row += width)
            halves.push_back(std::inner_product(row, row + width, row, 0.0F) / 2);
    }

    void prepare(const Settings &settings, const Points &asked) override {
        block = static_cast<size_t>(settings.at("block"));
        queries = floats_of(asked, width);
        products.resize(asked.size() * block);
    }

    void search(size_t count, int64_t *ids) override {
        std::vector<Best> best(count);
        for (size_t first = 0; first < halves.size(); first += block) {
            size_t rows = std::min(block, halves.size() - first);
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, count, rows, width, 1, queries.data(), width,
                        &points[first * width], width, 0, products.data(), rows);
            for (size_t query = 0; query < count; query++)
                for (size_t at = 0; at < rows; at += RUN)
                    best[query].offer(&products[query * rows + at], &halves[first + at], first + at,
                                      std::min(RUN, rows - at));
        }
        for (const Best &found : best)
            for (const auto &entry : found.entries) *ids++ = entry.second;
    }
};

} // namespace

std::unique_ptr<Method> new_blas(const Recipe &recipe) {
    return std::make_unique<Blas>(recipe);
}

std::string blas_version() {
    std::string config = openblas_get_config(); // It starts with the name and the version.
    return config.substr(0, config.find(' ', config.find(' ') + 1)) + " " + openblas_get_corename();
}
