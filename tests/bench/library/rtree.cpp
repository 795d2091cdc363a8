// Insertion and nearest-first enumeration, beside Boost's R-tree.
#include "boost_tree.hpp"

namespace {

template <int Width> struct Peer {
    using Point = typename Boost<Width>::Point;
    using Entry = typename Boost<Width>::Entry;
    using Tree = typename Boost<Width>::Tree;
    static constexpr auto point = Boost<Width>::point;

    static void insert(const Workload &work) {
        size_t count = work.points.size();
        auto ours = [&] {
            Index index = empty_index(work);
            double time = seconds([&] {
                for (size_t i = 0; i < count; i++)
                    if (znear_put(index.get(), i, work.points[i]) != ZNEAR_OK) must(ZNEAR_EINVAL);
            });
            znear_info info;
            znear_describe(znear_live(index.get()), &info);
            require(info.stored == count, "znear lost points");
            return time;
        };
        auto theirs = [&] {
            Tree tree;
            double time = seconds([&] {
                for (size_t i = 0; i < count; i++) tree.insert({point(work, work.points[i]), i});
            });
            require(tree.size() == count, "the peer lost points");
            return time;
        };
        race("one point a call", count, 3, ours, theirs);
    }

    // As a caller who does not know how many it will want: in steps, until it has enough.
    static double enumerate_ours(znear_index *index, const double *from, size_t wanted, Results &results) {
        znear_query query{};
        znear_stream *stream;
        must(znear_stream_nearest(znear_live(index), &query, from, &stream));
        for (size_t taken = 0; taken < wanted; taken += results.count)
            must(znear_stream_next(stream, std::min<size_t>(wanted - taken, 1000), &results));
        znear_stream_free(stream);
        return results.distances[results.count - 1];
    }

    // The iterator needs a bound on the count. It is given the exact one, and a packed tree: its best case.
    static double enumerate_theirs(const Workload &work, const Tree &tree, const double *from, size_t wanted) {
        Point centre = point(work, from);
        double last = 0;
        for (auto at = tree.qbegin(geometry::index::nearest(centre, wanted)); at != tree.qend(); ++at)
            last = work.from_peer(geometry::comparable_distance(centre, at->first));
        return last;
    }

    static void enumerate(const Workload &work) {
        std::vector<Entry> entries;
        entries.reserve(work.points.size());
        for (size_t i = 0; i < work.points.size(); i++) entries.emplace_back(point(work, work.points[i]), i);
        Tree tree(entries);
        Index index = loaded_index(work, work.points);
        for (size_t wanted : {1000, 100000}) {
            if (wanted > work.points.size()) continue;
            Results results;
            // The iterator's cost per point grows with the bound, so the long run is made just once.
            std::vector<double> ours(wanted == 1000 ? 300 : 1), theirs(ours.size());
            auto run_ours = [&] {
                for (size_t i = 0; i < ours.size(); i++)
                    ours[i] = enumerate_ours(index.get(), work.queries[i], wanted, results);
            };
            auto run_theirs = [&] {
                for (size_t i = 0; i < ours.size(); i++)
                    theirs[i] = enumerate_theirs(work, tree, work.queries[i], wanted);
            };
            race(
                "first " + std::to_string(wanted), ours.size() * wanted, wanted == 1000 ? 5 : 1,
                [&] { return seconds(run_ours); }, [&] { return seconds(run_theirs); });
            for (size_t i = 0; i < ours.size(); i++) work.require_agreement(ours[i], theirs[i]);
        }
    }
};

} // namespace

void bench_insert(const Workload &work) {
    work.peer_width() == 2 ? Peer<2>::insert(work) : Peer<3>::insert(work);
}

void bench_enumerate(const Workload &work) {
    work.peer_width() == 2 ? Peer<2>::enumerate(work) : Peer<3>::enumerate(work);
}
