// What every way of searching vectors offers to bench-vectors.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "common.hpp"

constexpr size_t K = 10;

using Settings = std::map<std::string, double>;

struct Method {
    virtual ~Method() = default;

    // Does what need not be timed: takes the settings, and puts the queries in the method's own form.
    virtual void prepare(const Settings &settings, const Points &queries) = 0;

    // Writes K ids for each of the first `count` queries.
    virtual void search(size_t count, int64_t *ids) = 0;
};

struct Recipe {
    const Points &points;
    bool cosine; // The points and queries then have unit length.
    std::string variant;
    std::string cache; // a folder for built indexes, or empty

    // Loads the index from the cache, or else builds it and saves it there.
    template <class Load, class Build, class Save>
    void obtain(const std::string &library, Load load, Build build, Save save) const {
        std::string path = cache + "/" + library + "-" + variant;
        if (!cache.empty() && std::filesystem::exists(path)) return load(path);
        build();
        if (cache.empty()) return;
        save(path + ".part");
        std::filesystem::rename(path + ".part", path);
    }
};

// The points as floats, each padded with zeros to `width`.
inline std::vector<float> floats_of(const Points &points, size_t width) {
    std::vector<float> floats(points.size() * width);
    for (size_t row = 0; row < points.size(); row++) std::copy_n(points[row], points.width, &floats[row * width]);
    return floats;
}

std::unique_ptr<Method> new_znear(const Recipe &recipe);
std::unique_ptr<Method> new_hnswlib(const Recipe &recipe);
std::unique_ptr<Method> new_faiss(const Recipe &recipe);
std::unique_ptr<Method> new_flann(const Recipe &recipe);
std::unique_ptr<Method> new_blas(const Recipe &recipe);

// These name the build that was linked.
std::string faiss_version();
std::string blas_version();
