// Every operation of the library on one index. Lines have the work, our figure, nanoflann's or 0, and maybe a unit.
#include <map>

#include "nanoflann_tree.hpp"

namespace {

// Nanoseconds for each call of work(turn), over a few hundredths of a second or `most` calls.
template <class Work> double per_call(Work work, size_t most = SIZE_MAX, double enough = 0.02) {
    size_t turn = 0;
    double start = clock_seconds();
    do
        for (size_t end = std::min(turn + 1 + turn / 2, most); turn < end; turn++) work(turn);
    while (turn < most && clock_seconds() < start + enough);
    return (clock_seconds() - start) * 1e9 / static_cast<double>(turn);
}

void report(const std::string &work, double ours, double theirs = 0, const char *unit = "ns") {
    std::printf("%s\t%.1f\t%.1f\t%s\n", work.c_str(), ours, theirs, unit);
}

class Survey {
    const Workload &work;
    const Points &points;
    znear_config config;
    Index index{nullptr, znear_index_free};
    Points far;
    Results results;
    std::map<std::string, double> peer;

    const znear_view *view() const {
        return znear_live(index.get());
    }

    const double *query_at(size_t turn) const {
        return work.queries[turn % work.queries.size()];
    }

    uint64_t scattered_id(size_t turn) const {
        return turn * 2654435761U % points.size(); // A prime, so no id comes twice before all have come.
    }

    // The antipodes, or else a hundred times the data's extent away.
    void make_far_queries() {
        auto [low, high] = std::minmax_element(points.values.begin(), points.values.end());
        for (size_t i = 0; i < far.values.size(); i++) {
            double &x = far.values[i];
            if (work.geo)
                x = i % 2 == 0 ? -x : x - std::copysign(180, x);
            else
                x += (*high - *low + 1) * 100 * std::sin(static_cast<double>(i * i));
        }
    }

    template <int Width> void time_peer() {
        Cloud<Width> cloud(work);
        std::unique_ptr<Tree<Width>> tree;
        nanoflann::KDTreeSingleIndexAdaptorParams leaves(usual_leaf_size(work));
        peer["load"] = seconds([&] { tree = std::make_unique<Tree<Width>>(cloud.width, cloud, leaves); }) * 1e9 /
                       static_cast<double>(points.size());
        std::vector<uint32_t> ids(10000);
        std::vector<double> squares(ids.size());
        double room[3];
        auto time = [&](const Points &queries, size_t k) {
            return per_call([&](size_t turn) {
                tree->knnSearch(work.for_peer(queries[turn % queries.size()], room), k, ids.data(), squares.data());
            });
        };
        for (size_t k : {1, 10, 100, 10000}) peer["k=" + std::to_string(k)] = time(work.queries, k);
        peer["k=10, far"] = time(far, 10);
    }

    double time_nearest(const Points &queries, const znear_query &query) {
        return per_call(
            [&](size_t turn) { must(znear_nearest(view(), &query, queries[turn % queries.size()], 1, &results)); });
    }

    void report_beside_peer(const std::string &name, double ours) {
        report(name, ours, peer[name]);
    }

    void report_memory(const char *name, size_t count) {
        znear_info info;
        znear_describe(view(), &info);
        report(name, static_cast<double>(info.bytes) / static_cast<double>(count), 0, "B/point");
    }

    void searches() {
        for (size_t k : {1, 10, 100, 10000})
            report_beside_peer("k=" + std::to_string(k), time_nearest(work.queries, query_for(k)));
        report_beside_peer("k=10, far", time_nearest(far, query_for(10)));
        znear_query query = query_for(10);
        size_t batch = results.count > 0 && time_nearest(work.queries, query) < 1e5 ? 1000 : 10;
        report("k=10, batched", per_call([&](size_t turn) {
                                    must(znear_nearest(view(), &query, query_at(turn % 8 * batch), batch, &results));
                                }) / static_cast<double>(batch),
               peer["k=10"]);
        std::string tenth = "id < " + std::to_string(points.size() / 10);
        query.where.expression = znear_text_of(tenth.c_str());
        report("k=10, filtered", time_nearest(work.queries, query));
        query = query_for(10), query.recall = 0.9;
        if (points.width > 16) report("k=10, recall 0.9", time_nearest(work.queries, query));
    }

    template <class Open> double time_stream(size_t rows, Open open) {
        return per_call([&](size_t turn) {
            znear_stream *stream;
            must(open(turn, &stream));
            for (size_t left = rows; left > 0; left = results.end ? 0 : left - results.count)
                must(znear_stream_next(stream, std::min<size_t>(left, 4096), &results));
            znear_stream_free(stream);
        });
    }

    void listings() {
        for (size_t rows : {1, 100000}) {
            znear_query all{};
            report("stream " + std::to_string(rows), time_stream(rows, [&](size_t turn, znear_stream **out) {
                       return znear_stream_nearest(view(), &all, query_at(turn), out);
                   }));
        }
        std::vector<double> radii;
        znear_query thousand = query_for(1000);
        per_call(
            [&](size_t turn) {
                must(znear_nearest(view(), &thousand, query_at(turn), 1, &results));
                radii.push_back(results.distances[results.count - 1]);
            },
            1000);
        znear_range range{};
        auto ball = [&](size_t turn) {
            range.regions = {ZNEAR_BALL, 1, query_at(turn % radii.size()), &radii[turn % radii.size()]};
            return &range;
        };
        report("list 1000", time_stream(1000, [&](size_t turn, znear_stream **out) {
                   return znear_stream_range(view(), ball(turn), out);
               }));
        report("count 1000",
               per_call([&](size_t turn) { must(znear_total(view(), ball(turn), ZNEAR_COUNT, {}, &results)); }));
    }

    void writes() {
        znear_select select{true};
        report("get", per_call([&](size_t turn) {
                   uint64_t id = scattered_id(turn);
                   must(znear_get(index.get(), {&id, nullptr}, 1, &select, &results));
               }));
        report("move",
               per_call([&](size_t turn) { must(znear_put(index.get(), scattered_id(turn), query_at(turn))); }));
    }

    void mass_delete() {
        size_t doomed = points.size() / 10 * 9;
        std::vector<uint64_t> ids(doomed);
        for (size_t turn = 0; turn < doomed; turn++) ids[turn] = scattered_id(turn);
        double time = seconds([&] {
            for (size_t first = 0; first < doomed; first += 10000) {
                znear_change change{ZNEAR_DELETE, std::min<size_t>(10000, doomed - first), {&ids[first], nullptr}};
                znear_batch batch{&change, 1, 0};
                must(znear_write(index.get(), &batch, nullptr));
            }
            must(znear_settle(index.get()));
            for (size_t done = 1; done > 0;) must(znear_tidy(index.get(), 0, SIZE_MAX, &done));
        });
        report("delete 90%", time * 1e9 / static_cast<double>(doomed));
        report("k=10, after that", time_nearest(work.queries, query_for(10)));
        report_memory("memory, after that", points.size() - doomed);
    }

    void fill_singly() {
        index = new_index(config);
        report("put",
               per_call([&](size_t turn) { must(znear_put(index.get(), turn, points[turn])); }, points.size(), 0.3));
    }

  public:
    Survey(const Workload &work, const znear_config &config)
        : work(work), points(work.points), config(config), far(work.queries) {
        make_far_queries();
    }

    void run(bool with_peer) {
        if (with_peer) with_peer_width(work, [&](auto width) { time_peer<width()>(); });
        report_beside_peer("load", seconds([&] { index = settled_index(config, points); }) * 1e9 /
                                       static_cast<double>(points.size()));
        report_memory("memory", points.size());
        searches();
        listings();
        writes();
        if (points.size() <= 1000000 || (with_peer && points.width == 3)) mass_delete();
        fill_singly();
    }
};

} // namespace

void bench_survey(const Workload &work, const char *kind, const std::string &metric) {
    const std::map<std::string, znear_metric> metrics = {{"l2", ZNEAR_L2},         {"l1", ZNEAR_L1},
                                                         {"linf", ZNEAR_LINF},     {"p3", ZNEAR_MINKOWSKI},
                                                         {"cosine", ZNEAR_COSINE}, {"geo", ZNEAR_GEO}};
    znear_config config = config_for(work, kind);
    config.metric = metrics.at(metric), config.p = metric == "p3" ? 3 : 0;
    znear_index *trial;
    if (znear_index_new(&config, &trial) == ZNEAR_EINVAL) return; // The kind does not take this space.
    znear_index_free(trial);
    Survey(work, config).run(config.kind == std::string("morton") && (metric == "l2" || metric == "geo"));
}
