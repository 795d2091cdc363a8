// Building an index from all its points at once, beside nanoflann.
#include "nanoflann_peer.hpp"

namespace {

enum { CHECKED_QUERIES = 2000, K = 10 };

template <int Width> void require_same_answers(const Workload &work, const Index &index, const Tree<Width> &tree) {
    const znear_query query = query_for(K);
    Results results;
    for (size_t i = 0; i < std::min<size_t>(CHECKED_QUERIES, work.queries.size()); i++) {
        uint32_t ids[K];
        double distances[K];
        double room[3];
        size_t found = tree.knnSearch(work.for_peer(work.queries[i], room), K, ids, distances);
        must(znear_nearest(znear_live(index.get()), &query, work.queries[i], 1, &results));
        require(results.count == found, "znear and the peer disagree");
        for (size_t j = 0; j < found; j++) work.require_agreement(results.distances[j], work.from_peer(distances[j]));
    }
}

// nanoflann has its largest leaves, which are the quickest to build, and the better time of two ways: on the points as
// they come, or after a sort into Morton order. Each side frees its last build before the clock starts.
template <int Width> void run(const Workload &work) {
    const Cloud<Width> cloud(work);
    Cloud<Width> sorted(work);
    MortonOrder order(cloud.width);
    const nanoflann::KDTreeSingleIndexAdaptorParams leaves(TUNED_LEAF_SIZES.back());
    Index index = empty_index(work);
    std::unique_ptr<Tree<Width>> tree;
    auto ours = [&] {
        index.reset();
        return seconds([&] { index = loaded_index(work, work.points); });
    };
    auto build = [&](bool sorting) {
        tree.reset();
        return seconds([&] {
            if (sorting) order.sort(cloud.values, sorted.values);
            tree = std::make_unique<Tree<Width>>(cloud.width, sorting ? sorted : cloud, leaves);
        });
    };
    race("bulk build", work.points.size(), 3, ours, [&] { return std::min(build(false), build(true)); });
    must(znear_check(index.get()));
    require_same_answers(work, index, *tree);
}

} // namespace

void bench_bulk_build(const Workload &work) {
    with_peer_width(work, [&](auto width) { run<width()>(work); });
}
