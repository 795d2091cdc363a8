// The inputs of one library benchmark, and znear's side of it.
#pragma once

#include <array>
#include <memory>
#include <numeric>

#include "common.hpp"
#include "znear.h"

inline void must(znear_status status) {
    require(status == ZNEAR_OK, znear_error());
}

struct Workload {
    bool geo;
    Points points, queries;

    // The peers are Euclidean, so for geo they hold unit vectors, and convert queries and answers as their users must.
    int peer_width() const {
        return geo ? 3 : points.width;
    }

    const double *for_peer(const double *point, double *room) const {
        if (!geo) return point;
        double lat = point[0] * M_PI / 180, lon = point[1] * M_PI / 180, cos_lat = std::cos(lat);
        room[0] = cos_lat * std::cos(lon), room[1] = cos_lat * std::sin(lon), room[2] = std::sin(lat);
        return room;
    }

    double from_peer(double squared) const {
        return geo ? 2 * ZNEAR_EARTH_RADIUS * std::asin(std::min(1.0, std::sqrt(squared) / 2)) : squared;
    }

    void require_agreement(double ours, double theirs) const {
        double error = geo ? std::fabs(ours - theirs) - 1e-5 : std::fabs(ours - std::sqrt(theirs));
        require(error <= 1e-7 * ours, "znear and the peer disagree");
    }
};

using Index = std::unique_ptr<znear_index, decltype(&znear_index_free)>;

inline Index empty_index(const Workload &work) {
    znear_config config{};
    config.dimension = work.points.width;
    config.metric = work.geo ? ZNEAR_GEO : ZNEAR_L2;
    znear_index *index;
    must(znear_index_new(&config, &index));
    return {index, znear_index_free};
}

inline Index loaded_index(const Workload &work, const Points &points) {
    Index index = empty_index(work);
    znear_change change{};
    change.count = points.size();
    change.points = points[0];
    znear_batch batch{&change, 1, 0};
    must(znear_write(index.get(), &batch, nullptr));
    return index;
}

struct Results : znear_results {
    Results() : znear_results{} {}

    Results(const Results &) = delete;

    ~Results() {
        znear_results_release(this);
    }
};

// One call per query. Keeps each query's last distance.
inline double time_nearest(znear_index *index, const Points &queries, size_t k, std::vector<double> &last) {
    Results results;
    znear_query query{};
    query.k = k;
    last.resize(queries.size());
    return seconds([&] {
        for (size_t i = 0; i < last.size(); i++) {
            if (znear_nearest(znear_live(index), &query, queries[i], 1, &results) != ZNEAR_OK) must(ZNEAR_EINVAL);
            last[i] = results.distances[results.count - 1];
        }
    });
}

void bench_knn(const Workload &work, bool batched);
void bench_insert(const Workload &work);
void bench_enumerate(const Workload &work);
void bench_churn(const Workload &work);
