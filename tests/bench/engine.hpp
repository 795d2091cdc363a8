// The library, as the benchmark programs use it.
#pragma once

#include <memory>

#include "common.hpp"
#include "znear.h"

inline void must(znear_status status) {
    require(status == ZNEAR_OK, znear_error());
}

using Index = std::unique_ptr<znear_index, decltype(&znear_index_free)>;

inline Index new_index(const znear_config &config) {
    znear_index *index;
    must(znear_index_new(&config, &index));
    return {index, znear_index_free};
}

// Ids count the points from 0.
inline Index settled_index(const znear_config &config, const Points &points) {
    Index index = new_index(config);
    znear_change change{};
    change.count = points.size();
    change.points = points[0];
    znear_batch batch{&change, 1, 0};
    must(znear_write(index.get(), &batch, nullptr));
    must(znear_settle(index.get()));
    return index;
}

inline size_t bytes_in_use(const Index &index) {
    znear_info info;
    znear_describe(znear_live(index.get()), &info);
    return info.bytes - info.spare_bytes;
}

inline znear_query query_for(size_t k, double eps = 0) {
    znear_query query{};
    query.k = k, query.eps = eps;
    return query;
}

struct Results : znear_results {
    Results() : znear_results{} {}

    Results(const Results &) = delete;

    ~Results() {
        znear_results_release(this);
    }
};
