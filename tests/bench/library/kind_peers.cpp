// The array, the kd-tree and the diagram, beside tuned nanoflann, and beside ANN's kd-tree with its points in Morton
// order and the bucket size and the search that suit it best.
#include <ANN/ANN.h>

#include "nanoflann_peer.hpp"

namespace {

class Ann {
  public:
    explicit Ann(const Workload &work) : work(work) {
        MortonOrder(work.points.width).sort(work.points.values, sorted);
        for (size_t at = 0; at < sorted.size(); at += work.points.width) rows.push_back(&sorted[at]);
    }

    void tune(int k, double eps) {
        double best = INFINITY;
        std::vector<double> last(std::min<size_t>(work.queries.size(), 20000));
        std::unique_ptr<ANNkd_tree> chosen;
        bool chosen_priority = false;
        for (int bucket : {1, 4, 8, 16, 32}) {
            tree = std::make_unique<ANNkd_tree>(rows.data(), static_cast<int>(rows.size()), work.points.width, bucket);
            bool better = false;
            for (bool by_priority : {false, false, true}) {
                priority = by_priority;
                // Priority search allocates a queue as long as the data for each query.
                double time = priority && rows.size() > 100000 ? INFINITY : search(k, eps, last);
                if (time < best) best = time, better = true, chosen_priority = priority;
            }
            if (better) chosen = std::move(tree);
        }
        tree = std::move(chosen), priority = chosen_priority;
    }

    // Keeps each query's last distance, squared.
    double search(int k, double eps, std::vector<double> &last) {
        std::vector<ANNidx> ids(k);
        std::vector<ANNdist> distances(k);
        return seconds([&] {
            for (size_t i = 0; i < last.size(); i++) {
                auto *query = const_cast<double *>(work.queries[i]);
                if (priority)
                    tree->annkPriSearch(query, k, ids.data(), distances.data(), eps);
                else
                    tree->annkSearch(query, k, ids.data(), distances.data(), eps);
                last[i] = distances[k - 1];
            }
        });
    }

  private:
    const Workload &work;
    std::vector<double> sorted;
    std::vector<double *> rows;
    std::unique_ptr<ANNkd_tree> tree;
    bool priority = false;
};

// `found` and `truth` are squared.
void require_guarantee(const std::vector<double> &found, const std::vector<double> &truth, double eps) {
    for (size_t i = 0; i < found.size(); i++)
        require(found[i] >= truth[i] * (1 - 2e-9) && found[i] <= truth[i] * std::pow(1 + eps + 1e-9, 2),
                "an answer breaks its guarantee");
}

// Prints the work, our time, ANN's and nanoflann's.
template <int Width> void run(const Workload &work, const std::string &kind) {
    const Index index = settled_index(config_for(work, kind.c_str()), work.points);
    const int k = kind == "kdtree" ? 10 : 1;
    const size_t count = work.queries.size();
    Ann ann(work);
    Nanoflann<Width> nanoflann(work, true);
    for (double eps : kind == "array" ? std::vector{0.0, 1.0} : std::vector{kind == "voronoi" ? 0.1 : 0}) {
        std::vector<double> ours, theirs(count), truth(count);
        size_t exact_path = 0;
        ann.tune(k, eps);
        nanoflann.choose_tree([&] { return nanoflann.time_singly(k, eps, theirs); });
        std::array<double, 3> best{INFINITY, INFINITY, INFINITY};
        for (int round = 0; round < 5; round++) {
            best[0] = std::min(best[0], time_nearest(index.get(), work.queries, query_for(k, eps), ours, exact_path));
            best[1] = std::min(best[1], ann.search(k, eps, theirs));
            best[2] = std::min(best[2], nanoflann.time_singly(k, eps, theirs));
        }
        require(exact_path * 100 <= count, "the exact path answered over 1% of the queries");
        ann.search(k, 0, truth);
        for (double &distance : ours) distance *= distance;
        require_guarantee(ours, truth, eps);
        const double scale = 1e9 / static_cast<double>(count);
        std::printf("k=%d eps=%g\t%.1f\t%.1f\t%.1f\n", k, eps, best[0] * scale, best[1] * scale, best[2] * scale);
    }
}

} // namespace

void bench_kind_beside_peers(const Workload &work, const std::string &kind) {
    with_peer_width(work, [&](auto width) { run<width()>(work, kind); });
}
