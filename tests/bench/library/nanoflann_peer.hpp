// nanoflann as a peer for searches: with its defaults, or tuned.
#pragma once

#include "morton_order.hpp"
#include "nanoflann_tree.hpp"

constexpr std::array<size_t, 4> TUNED_LEAF_SIZES{8, 16, 32, 64};

// Each query's k nearest, in the order of the queries.
struct Neighbours {
    std::vector<uint32_t> rows; // in the peer's cloud
    std::vector<double> distances;
};

// Tuned, it has its points in Morton order, and a tree for each of several leaf sizes.
template <int Width> class Nanoflann {
    static constexpr size_t MOST_K = 10;

    const Workload &work;
    Cloud<Width> cloud;
    std::vector<std::unique_ptr<Tree<Width>>> trees;
    const Tree<Width> *chosen;
    MortonOrder order;
    std::vector<double> converted, sorted; // a batch's queries

    void add_tree(size_t leaf_size) {
        const nanoflann::KDTreeSingleIndexAdaptorParams leaves(leaf_size);
        chosen = trees.emplace_back(std::make_unique<Tree<Width>>(cloud.width, cloud, leaves)).get();
    }

    // nanoflann applies its eps to squared distances.
    void search(const double *query, size_t k, double eps, uint32_t *rows, double *distances) const {
        nanoflann::KNNResultSet<double, uint32_t> found(k);
        found.init(rows, distances);
        chosen->findNeighbors(found, query, nanoflann::SearchParams(0, static_cast<float>(eps * (2 + eps))));
        for (size_t j = 0; j < k; j++) distances[j] = work.from_peer(distances[j]);
    }

  public:
    std::vector<uint32_t> ids; // of the rows of a tuned cloud

    Nanoflann(const Workload &work, bool tuned) : work(work), cloud(work), order(cloud.width) {
        if (tuned) {
            ids = order.sort(std::vector(cloud.values), cloud.values);
            for (size_t size : TUNED_LEAF_SIZES) add_tree(size);
        } else {
            add_tree(usual_leaf_size(work));
        }
    }

    const Tree<Width> &tree() const {
        return *chosen;
    }

    // Searches go to the tree with which `trial` took the least time.
    template <class Trial> void choose_tree(Trial trial) {
        const Tree<Width> *fastest = chosen;
        double least = INFINITY;
        for (const auto &each : trees) {
            chosen = each.get();
            const double time = std::min(trial(), trial());
            if (time < least) fastest = chosen;
            least = std::min(least, time);
        }
        chosen = fastest;
    }

    // One query a call. Keeps each query's last distance.
    double time_singly(size_t k, double eps, std::vector<double> &last) const {
        uint32_t rows[MOST_K];
        double distances[MOST_K];
        double room[3];
        last.resize(work.queries.size());
        return seconds([&] {
            for (size_t i = 0; i < last.size(); i++) {
                search(work.for_peer(work.queries[i], room), k, eps, rows, distances);
                last[i] = distances[k - 1];
            }
        });
    }

    // Takes the queries in Morton order, so that each finds the last one's nodes in the cache.
    void search_batch(const std::vector<double> &queries, size_t k, Neighbours &found) {
        const size_t count = queries.size() / work.queries.width;
        converted.resize(work.geo ? 3 * count : 0);
        for (size_t i = 0; work.geo && i < count; i++) work.for_peer(&queries[2 * i], &converted[3 * i]);
        const std::vector<uint32_t> &places = order.sort(work.geo ? converted : queries, sorted);
        found.rows.resize(count * k);
        found.distances.resize(count * k);
        for (size_t i = 0; i < count; i++) {
            uint32_t rows[MOST_K];
            double distances[MOST_K];
            uint32_t *rows_out = &found.rows[places[i] * k];
            double *distances_out = &found.distances[places[i] * k];
            __builtin_prefetch(rows_out, 1);
            __builtin_prefetch(distances_out, 1);
            __builtin_prefetch(distances_out + k - 1, 1);
            search(&sorted[i * cloud.width], k, 0, rows, distances);
            std::copy_n(rows, k, rows_out);
            std::copy_n(distances, k, distances_out);
        }
    }
};
