// The k nearest, beside nanoflann.
#include <nanoflann.hpp>

#include "workload.hpp"

namespace {

template <int Width> struct Cloud {
    int width;
    std::vector<double> values;

    size_t kdtree_get_point_count() const {
        return values.size() / width;
    }

    double kdtree_get_pt(size_t i, size_t axis) const {
        return values[i * (Width > 0 ? Width : width) + axis];
    }

    template <class Box> bool kdtree_get_bbox(Box & /*unused*/) const {
        return false;
    }
};

double time_batch(znear_index *index, const Points &queries, size_t k, Results &results, std::vector<double> &last) {
    znear_query query = query_for(k);
    double time =
        seconds([&] { must(znear_nearest(znear_live(index), &query, queries[0], queries.size(), &results)); });
    last.resize(queries.size());
    for (size_t i = 0; i < last.size(); i++) last[i] = results.distances[i * k + k - 1];
    return time;
}

// A Width of -1 is nanoflann's way to take it at run time.
template <int Width> void run(const Workload &work, bool batched, const char *kind) {
    Cloud<Width> cloud{work.peer_width(), {}};
    double room[3];
    for (size_t i = 0; i < work.points.size(); i++) {
        const double *point = work.for_peer(work.points[i], room);
        cloud.values.insert(cloud.values.end(), point, point + cloud.width);
    }
    using Metric = nanoflann::L2_Simple_Adaptor<double, Cloud<Width>>;
    nanoflann::KDTreeSingleIndexAdaptor<Metric, Cloud<Width>, Width> tree(cloud.width, cloud,
                                                                          {work.peer_width() > 3 ? 24U : 10U});
    Index index = settled_index(config_for(work, kind), work.points);

    for (size_t k : {1, 10}) {
        Results results;
        std::vector<double> ours, theirs(work.queries.size());
        auto run_ours = [&] {
            return batched ? time_batch(index.get(), work.queries, k, results, ours)
                           : time_nearest(index.get(), work.queries, k, ours);
        };
        auto run_theirs = [&] {
            uint32_t ids[10];
            double distances[10];
            return seconds([&] {
                for (size_t i = 0; i < theirs.size(); i++) {
                    tree.knnSearch(work.for_peer(work.queries[i], room), k, ids, distances);
                    for (size_t j = 0; j < k; j++) distances[j] = work.from_peer(distances[j]);
                    theirs[i] = distances[k - 1];
                }
            });
        };
        race("k=" + std::to_string(k), work.queries.size(), 5, run_ours, run_theirs);
        for (size_t i = 0; i < ours.size(); i++) work.require_agreement(ours[i], theirs[i]);
    }
}

} // namespace

void bench_knn(const Workload &work, bool batched, const char *kind) {
    if (work.peer_width() == 2)
        run<2>(work, batched, kind);
    else if (work.peer_width() == 3)
        run<3>(work, batched, kind);
    else if (work.peer_width() == 9)
        run<9>(work, batched, kind);
    else if (work.peer_width() == 16)
        run<16>(work, batched, kind);
    else
        run<-1>(work, batched, kind);
}
