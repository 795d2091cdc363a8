// Building an index from all its points at once, beside nanoflann.
#include "nanoflann_tree.hpp"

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

// Each side frees its last build before the clock starts.
template <int Width> void run(const Workload &work) {
    const Cloud<Width> cloud(work);
    const nanoflann::KDTreeSingleIndexAdaptorParams leaves(usual_leaf_size(work));
    Index index = empty_index(work);
    std::unique_ptr<Tree<Width>> tree;
    auto ours = [&] {
        index.reset();
        return seconds([&] { index = loaded_index(work, work.points); });
    };
    auto theirs = [&] {
        tree.reset();
        return seconds([&] { tree = std::make_unique<Tree<Width>>(cloud.width, cloud, leaves); });
    };
    race("bulk build", work.points.size(), 3, ours, theirs);
    must(znear_check(index.get()));
    require_same_answers(work, index, *tree);
}

} // namespace

void bench_bulk_build(const Workload &work) {
    with_peer_width(work, [&](auto width) { run<width()>(work); });
}
