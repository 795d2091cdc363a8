// The k nearest, beside nanoflann.
#include "nanoflann_peer.hpp"

namespace {

enum { ROUNDS = 5 };

template <int Width> void race_singly(const Workload &work, const Index &index, Nanoflann<Width> &peer, size_t k) {
    std::vector<double> ours, theirs;
    auto run_ours = [&] { return time_nearest(index.get(), work.queries, k, ours); };
    auto run_theirs = [&] { return peer.time_singly(k, 0, theirs); };
    peer.choose_tree(run_theirs);
    race("k=" + std::to_string(k), work.queries.size(), ROUNDS, run_ours, run_theirs);
    for (size_t i = 0; i < ours.size(); i++) work.require_agreement(ours[i], theirs[i]);
}

template <int Width> void race_batches(const Workload &work, const Index &index, Nanoflann<Width> &peer, size_t k) {
    const znear_query query = query_for(k);
    const size_t count = work.queries.size();
    Results ours;
    Neighbours theirs;
    auto run_ours = [&] {
        return seconds([&] { must(znear_nearest(znear_live(index.get()), &query, work.queries[0], count, &ours)); });
    };
    auto run_theirs = [&] { return seconds([&] { peer.search_batch(work.queries.values, k, theirs); }); };
    peer.choose_tree(run_theirs);
    race("k=" + std::to_string(k), count, ROUNDS, run_ours, run_theirs);
    require(ours.count == theirs.distances.size(), "znear and the peer disagree");
    for (size_t i = 0; i < ours.count; i++) work.require_agreement(ours.distances[i], theirs.distances[i]);
}

template <int Width> void run(const Workload &work, Contest contest) {
    Nanoflann<Width> peer(work, contest != Contest::default_peer);
    const Index index = loaded_index(work, work.points);
    for (size_t k : {1, 10}) {
        if (contest == Contest::batched)
            race_batches(work, index, peer, k);
        else
            race_singly(work, index, peer, k);
    }
}

} // namespace

void bench_knn(const Workload &work, Contest contest) {
    with_peer_width(work, [&](auto width) { run<width()>(work, contest); });
}
