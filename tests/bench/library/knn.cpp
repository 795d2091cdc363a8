// The k nearest, beside nanoflann.
#include "nanoflann_tree.hpp"

namespace {

double time_batch(znear_index *index, const Points &queries, size_t k, Results &results, std::vector<double> &last) {
    znear_query query = query_for(k);
    double time =
        seconds([&] { must(znear_nearest(znear_live(index), &query, queries[0], queries.size(), &results)); });
    last.resize(queries.size());
    for (size_t i = 0; i < last.size(); i++) last[i] = results.distances[i * k + k - 1];
    return time;
}

template <int Width>
double time_tree(const Workload &work, const Tree<Width> &tree, size_t k, std::vector<double> &last) {
    uint32_t ids[10];
    double distances[10], room[3];
    last.resize(work.queries.size());
    return seconds([&] {
        for (size_t i = 0; i < last.size(); i++) {
            tree.knnSearch(work.for_peer(work.queries[i], room), k, ids, distances);
            for (size_t j = 0; j < k; j++) distances[j] = work.from_peer(distances[j]);
            last[i] = distances[k - 1];
        }
    });
}

template <int Width> void run(const Workload &work, Contest contest, const char *kind) {
    Cloud<Width> cloud(work);
    std::vector<size_t> leaf_sizes{usual_leaf_size(work)};
    if (contest == Contest::tuned_peer) cloud.sort_in_morton_order(), leaf_sizes = {8, 16, 32, 64};
    std::vector<std::unique_ptr<Tree<Width>>> trees;
    trees.reserve(leaf_sizes.size());
    for (size_t size : leaf_sizes)
        trees.push_back(
            std::make_unique<Tree<Width>>(cloud.width, cloud, nanoflann::KDTreeSingleIndexAdaptorParams(size)));
    Index index = settled_index(config_for(work, kind), work.points);

    for (size_t k : {1, 10}) {
        Results results;
        std::vector<double> ours, theirs;
        const Tree<Width> *fastest = nullptr;
        double least = INFINITY;
        for (const auto &tree : trees) {
            double time = std::min(time_tree(work, *tree, k, theirs), time_tree(work, *tree, k, theirs));
            if (time < least) least = time, fastest = tree.get();
        }
        auto run_ours = [&] {
            return contest == Contest::batched ? time_batch(index.get(), work.queries, k, results, ours)
                                               : time_nearest(index.get(), work.queries, k, ours);
        };
        race("k=" + std::to_string(k), work.queries.size(), 5, run_ours,
             [&] { return time_tree(work, *fastest, k, theirs); });
        for (size_t i = 0; i < ours.size(); i++) work.require_agreement(ours[i], theirs[i]);
    }
}

} // namespace

void bench_knn(const Workload &work, Contest contest, const char *kind) {
    with_peer_width(work, [&](auto width) { run<width()>(work, contest, kind); });
}
