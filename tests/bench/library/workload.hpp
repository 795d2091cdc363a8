// The inputs of one library benchmark, and znear's side of it.
#pragma once

#include <array>
#include <memory>
#include <numeric>

#include "engine.hpp"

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

inline znear_config config_for(const Workload &work, const char *kind = nullptr) {
    znear_config config{};
    config.dimension = work.points.width;
    config.metric = work.geo ? ZNEAR_GEO : ZNEAR_L2;
    config.kind = kind;
    return config;
}

inline Index empty_index(const Workload &work) {
    return new_index(config_for(work));
}

inline Index loaded_index(const Workload &work, const Points &points) {
    return settled_index(config_for(work), points);
}

// One call per query. Keeps each query's last distance, and adds up those that took the exact path.
inline double time_nearest(znear_index *index, const Points &queries, const znear_query &query,
                           std::vector<double> &last, size_t &exact_path) {
    Results results;
    last.resize(queries.size());
    size_t taken = 0;
    double time = seconds([&] {
        for (size_t i = 0; i < last.size(); i++) {
            if (znear_nearest(znear_live(index), &query, queries[i], 1, &results) != ZNEAR_OK) must(ZNEAR_EINVAL);
            last[i] = results.distances[results.count - 1];
            taken += results.exact_path;
        }
    });
    exact_path = taken;
    return time;
}

inline double time_nearest(znear_index *index, const Points &queries, size_t k, std::vector<double> &last) {
    size_t exact_path;
    return time_nearest(index, queries, query_for(k), last, exact_path);
}

enum class Contest { default_peer, tuned_peer, batched }; // The peer of a batch is tuned too.

void bench_knn(const Workload &work, Contest contest);
void bench_threads(const Workload &work);
void bench_survey(const Workload &work, const std::string &part, const char *kind, const std::string &metric);
void bench_insert(const Workload &work);
void bench_bulk_build(const Workload &work);
void bench_batches(const Workload &work);
void bench_enumerate(const Workload &work);
void bench_churn(const Workload &work);
void bench_kind_beside_peers(const Workload &work, const std::string &kind);
void bench_kinds(const Workload &work);
void bench_curves(const Workload &work);
void answer_csv_queries(const Workload &work, const std::string &queries, const std::string &answers);
