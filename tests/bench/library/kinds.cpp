// The kinds beside each other, and the curves that the manual plots.
#include "workload.hpp"

namespace {

std::vector<const char *> kinds_for(const Workload &work) {
    std::vector<const char *> kinds{"array", "kdtree"};
    if (work.points.width <= 8) kinds.push_back("shifted");
    if (work.points.width <= 3 && !work.geo) kinds.push_back("voronoi");
    return kinds;
}

// Nanoseconds a query, at best.
double best_time(const Index &index, const Points &queries, const znear_query &query, std::vector<double> &last,
                 size_t &exact_path) {
    double best = INFINITY;
    for (int round = 0; round < 3; round++)
        best = std::min(best, time_nearest(index.get(), queries, query, last, exact_path));
    return best * 1e9 / static_cast<double>(queries.size());
}

void point(const char *plot, const std::string &series, double x, double y) {
    std::printf("%s\t%s\t%g\t%g\n", plot, series.c_str(), x, y);
}

// The mean relative error of the nearest, and its time.
void trace_eps(const Workload &work, const Index &index, const char *kind, double eps,
               const std::vector<double> &truth) {
    std::vector<double> found;
    size_t exact_path;
    point("time", kind, eps, best_time(index, work.queries, query_for(1, eps), found, exact_path));
    double error = 0;
    for (size_t i = 0; i < found.size(); i++) error += truth[i] > 0 ? found[i] / truth[i] - 1 : 0;
    point("error", kind, eps, error / static_cast<double>(found.size()));
}

// How far a stream must be read, over k, to have k points within 1+eps of the true k-th, and to have the true k.
void trace_enumerator(const Workload &work, const Index &index, double eps) {
    constexpr size_t k = 100, queries = 1000;
    double worst_near = 0, worst_true = 0, total_true = 0;
    Results truth, next;
    for (size_t i = 0; i < queries; i++) {
        znear_query exact = query_for(k), rough = query_for(k, eps);
        must(znear_nearest(znear_live(index.get()), &exact, work.queries[i], 1, &truth));
        znear_stream *stream;
        must(znear_stream_nearest(znear_live(index.get()), &rough, work.queries[i], &stream));
        double kth = truth.distances[k - 1], read = 0;
        for (size_t near = 0, within = 0; within < k;) {
            must(znear_stream_next(stream, 1, &next));
            read++;
            within += next.distances[0] <= kth;
            if (next.distances[0] <= kth * (1 + eps) && ++near == k) worst_near = std::max(worst_near, read / k);
        }
        znear_stream_free(stream);
        worst_true = std::max(worst_true, read / k), total_true += read / k;
    }
    point("c", "within 1+eps, worst", eps, worst_near);
    point("c", "the true 100, mean", eps, total_true / queries);
    point("c", "the true 100, worst", eps, worst_true);
}

} // namespace

void bench_kinds(const Workload &work) {
    Index morton{nullptr, nullptr}, index{nullptr, nullptr};
    auto count = static_cast<double>(work.points.size());
    double morton_build = seconds([&] { morton = loaded_index(work, work.points); });
    for (const char *kind : kinds_for(work)) {
        index.reset();
        double build = seconds([&] { index = settled_index(config_for(work, kind), work.points); });
        for (size_t k : {1, 10}) {
            std::vector<double> last;
            size_t exact_path = 0;
            race(
                kind + std::string(" k=") + std::to_string(k), work.queries.size(), 3,
                [&] { return time_nearest(index.get(), work.queries, query_for(k), last, exact_path); },
                [&] { return time_nearest(morton.get(), work.queries, k, last); });
            require(exact_path * 100 <= last.size() || (k > 1 && kind == std::string("voronoi")),
                    "the exact path answered over 1% of the queries");
        }
        std::printf("%s memory\t%.1f\t%.1f\tbytes/point\n", kind, static_cast<double>(bytes_in_use(index)) / count,
                    static_cast<double>(bytes_in_use(morton)) / count);
        std::printf("%s build\t%.1f\t%.1f\tns/point\n", kind, build * 1e9 / count, morton_build * 1e9 / count);
    }
}

void bench_curves(const Workload &work) {
    const std::vector<double> epses{0.03, 0.1, 0.3, 1, 3};
    std::vector<double> truth, found;
    time_nearest(loaded_index(work, work.points).get(), work.queries, 1, truth);
    for (const char *kind : {"morton", "array", "shifted", "kdtree"}) {
        Index index = settled_index(config_for(work, kind), work.points);
        for (double eps : epses) trace_eps(work, index, kind, eps, truth);
        for (double eps : kind == std::string("kdtree") ? epses : std::vector<double>{})
            trace_enumerator(work, index, eps);
    }
    znear_config config = config_for(work, "voronoi");
    for (double eps : epses) {
        config.tuning.eps = eps;
        trace_eps(work, settled_index(config, work.points), "voronoi", eps, truth);
    }
    config.tuning.eps = 0.1;
    for (int facets : {8, 12, 16, 32, 64}) {
        config.tuning.facets = facets;
        Index index = settled_index(config, work.points);
        size_t exact_path;
        point("facets", "t=" + std::to_string(facets),
              static_cast<double>(bytes_in_use(index)) / static_cast<double>(work.points.size()),
              best_time(index, work.queries, query_for(1), found, exact_path));
    }
}
