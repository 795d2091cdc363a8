// The first n points of a nearest-first stream, beside tuned nanoflann, which is told n in advance.
#include <boost/sort/spreadsort/float_sort.hpp>
#include <cstring>

#include "nanoflann_peer.hpp"

namespace {

enum { ROUNDS = 5, POINTS_A_ROUND = 500000, STEP = 1000 };

struct Found {
    double distance;
    uint32_t row;

    bool operator<(const Found &other) const {
        return distance < other.distance;
    }
};

// A result set for nanoflann, whose own takes O(n) for each point. This one gathers a quarter more than it wants, then
// cuts back by selection, and sorts once at the end.
class Selection {
    size_t wanted;
    std::vector<Found> &found;
    double bound = INFINITY;

    void cut() {
        std::nth_element(found.data(), &found[wanted - 1], found.data() + found.size());
        found.resize(wanted);
        bound = found.back().distance;
    }

  public:
    Selection(size_t wanted, std::vector<Found> &found) : wanted(wanted), found(found) {
        found.clear();
    }

    bool addPoint(double distance, uint32_t row) {
        found.push_back({distance, row});
        if (found.size() > wanted + wanted / 4) cut();
        return true;
    }

    double worstDist() const {
        return bound;
    }

    bool full() const {
        return found.size() >= wanted;
    }
};

void sort_by_distance(std::vector<Found> &found) {
    auto shifted = [](const Found &each, unsigned shift) {
        int64_t bits;
        std::memcpy(&bits, &each.distance, sizeof bits);
        return bits >> shift;
    };
    boost::sort::spreadsort::float_sort(found.begin(), found.end(), shifted, std::less<>());
}

// As a caller who does not know how many it will want: in steps, until it has enough. Returns the last distance.
double enumerate_ours(const Index &index, const double *from, size_t wanted, Results &results) {
    const znear_query query{};
    znear_stream *stream;
    must(znear_stream_nearest(znear_live(index.get()), &query, from, &stream));
    for (size_t taken = 0; taken < wanted; taken += results.count)
        must(znear_stream_next(stream, std::min<size_t>(wanted - taken, STEP), &results));
    znear_stream_free(stream);
    return results.distances[results.count - 1];
}

template <int Width>
double enumerate_theirs(const Workload &work, const Tree<Width> &tree, const double *from, size_t wanted,
                        std::vector<Found> &found) {
    double room[3];
    Selection selection(wanted, found);
    tree.findNeighbors(selection, work.for_peer(from, room), nanoflann::SearchParams());
    sort_by_distance(found);
    found.resize(wanted);
    for (Found &each : found) each.distance = work.from_peer(each.distance);
    return found.back().distance;
}

template <int Width> void run(const Workload &work) {
    Nanoflann<Width> peer(work, true);
    const Index index = loaded_index(work, work.points);
    for (size_t wanted : {1000, 100000}) {
        if (wanted > work.points.size()) continue;
        Results results;
        std::vector<Found> found;
        std::vector<double> ours(std::min(POINTS_A_ROUND / wanted, work.queries.size())), theirs(ours.size());
        auto run_ours = [&] {
            return seconds([&] {
                for (size_t i = 0; i < ours.size(); i++)
                    ours[i] = enumerate_ours(index, work.queries[i], wanted, results);
            });
        };
        auto run_theirs = [&] {
            return seconds([&] {
                for (size_t i = 0; i < ours.size(); i++)
                    theirs[i] = enumerate_theirs<Width>(work, peer.tree(), work.queries[i], wanted, found);
            });
        };
        peer.choose_tree(run_theirs);
        race("first " + std::to_string(wanted), ours.size() * wanted, ROUNDS, run_ours, run_theirs);
        for (size_t i = 0; i < ours.size(); i++) work.require_agreement(ours[i], theirs[i]);
    }
}

} // namespace

void bench_enumerate(const Workload &work) {
    with_peer_width(work, [&](auto width) { run<width()>(work); });
}
