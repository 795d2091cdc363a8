// The array, the kd-tree and the diagram, beside ANN's kd-tree with the bucket size and the search that suit it best.
#include <ANN/ANN.h>

#include "workload.hpp"

namespace {

class Ann {
  public:
    explicit Ann(const Workload &work) : work(work) {
        for (size_t i = 0; i < work.points.size(); i++) rows.push_back(const_cast<double *>(work.points[i]));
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
    std::vector<double *> rows;
    std::unique_ptr<ANNkd_tree> tree;
    bool priority = false;
};

} // namespace

void bench_beside_ann(const Workload &work, const std::string &kind) {
    Index index = settled_index(config_for(work, kind.c_str()), work.points);
    int k = kind == "kdtree" ? 10 : 1;
    Ann ann(work);
    for (double eps : kind == "array" ? std::vector{0.0, 1.0} : std::vector{kind == "voronoi" ? 0.1 : 0}) {
        std::vector<double> ours, theirs(work.queries.size());
        size_t exact_path = 0;
        char name[32];
        std::snprintf(name, sizeof name, "k=%d eps=%g", k, eps);
        ann.tune(k, eps);
        race(
            name, work.queries.size(), 5,
            [&] { return time_nearest(index.get(), work.queries, query_for(k, eps), ours, exact_path); },
            [&] { return ann.search(k, eps, theirs); });
        require(exact_path * 100 <= ours.size(), "the exact path answered over 1% of the queries");
        ann.search(k, 0, theirs);
        for (size_t i = 0; i < ours.size(); i++) {
            double truth = std::sqrt(theirs[i]);
            require(ours[i] >= truth * (1 - 1e-9) && ours[i] <= truth * (1 + eps + 1e-9),
                    "an answer breaks its guarantee");
        }
    }
}
