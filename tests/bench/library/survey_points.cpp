// The survey of bare points: loads, searches, listings and writes. nanoflann is the floor where it does the same job.
#include "nanoflann_tree.hpp"
#include "survey.hpp"

namespace {

class PointSurvey : Survey {
    Points far = work.queries;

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
        note("nanoflann's load",
             per_item(points.size(), [&] { tree = std::make_unique<Tree<Width>>(cloud.width, cloud, leaves); }));
        std::vector<uint32_t> ids(10000);
        std::vector<double> squares(ids.size());
        double room[3];
        auto time = [&](const Points &queries, size_t k) {
            return per_call([&](size_t turn) {
                tree->knnSearch(work.for_peer(queries[turn % queries.size()], room), k, ids.data(), squares.data());
            });
        };
        for (size_t k : {1, 10, 100, 10000}) note("nanoflann's k=" + std::to_string(k), time(work.queries, k));
        note("nanoflann's k=10, far", time(far, 10));
    }

    void report_beside_peer(const std::string &name, double ours) {
        report(name, ours, "nanoflann's " + name);
    }

    void report_memory(const char *name, size_t count) {
        znear_info info;
        znear_describe(view(), &info);
        report(name, static_cast<double>(info.bytes) / static_cast<double>(count), "memory", "B/point");
    }

    void searches() {
        for (size_t k : {1, 10, 100, 10000}) report_beside_peer("k=" + std::to_string(k), time_nearest(query_for(k)));
        report_beside_peer("k=10, far", time_nearest(view(), far, query_for(10)));
        znear_query query = query_for(10);
        const size_t batch = time_nearest(query) < 1e5 ? 1000 : 10;
        const double batched = per_call(
            [&](size_t turn) { must(znear_nearest(view(), &query, query_at(turn % 8 * batch), batch, &results)); });
        report("k=10, batched", batched / static_cast<double>(batch), "nanoflann's k=10");
        const std::string tenth = "id < " + std::to_string(points.size() / 10);
        query.where.expression = znear_text_of(tenth.c_str());
        report("k=10, filtered", time_nearest(query), "k=100");
        query = query_for(10);
        query.recall = 0.9;
        if (points.width > 16) report("k=10, recall 0.9", time_nearest(query), "k=10");
    }

    void listings() {
        const znear_query all{};
        auto stream = [&](size_t turn, znear_stream **out) {
            return znear_stream_nearest(view(), &all, query_at(turn), out);
        };
        report("stream 1", time_stream(1, stream), "k=1");
        report("stream 100000", time_stream(100000, stream));
        std::vector<double> radii;
        per_call([&](size_t turn) { radii.push_back(radius_for(query_at(turn), 1000)); }, 1000);
        znear_range range{};
        auto ball = [&](size_t turn) {
            range.regions = {ZNEAR_BALL, 1, query_at(turn % radii.size()), &radii[turn % radii.size()]};
            return &range;
        };
        auto list = [&](size_t turn, znear_stream **out) { return znear_stream_range(view(), ball(turn), out); };
        report("list 1000", time_stream(1000, list));
        report("count 1000",
               per_call([&](size_t turn) { must(znear_total(view(), ball(turn), ZNEAR_COUNT, {}, &results)); }));
    }

    void writes() {
        const znear_select select{true};
        report("get", per_call([&](size_t turn) {
                   const uint64_t id = scattered_id(turn);
                   must(znear_get(index.get(), {&id, nullptr}, 1, &select, &results));
               }));
        report("move",
               per_call([&](size_t turn) { must(znear_put(index.get(), scattered_id(turn), query_at(turn))); }));
    }

    void mass_delete() {
        const size_t doomed = points.size() / 10 * 9;
        std::vector<uint64_t> ids(doomed);
        for (size_t turn = 0; turn < doomed; turn++) ids[turn] = scattered_id(turn);
        report("delete 90%", per_item(doomed, [&] {
                   for (size_t first = 0; first < doomed; first += 10000)
                       write(index, {ZNEAR_DELETE, std::min<size_t>(10000, doomed - first), {&ids[first], nullptr}});
                   tidy();
               }));
        report("k=10, after that", time_nearest(query_for(10)), "k=10");
        report_memory("memory, after that", points.size() - doomed);
    }

    void fill_singly() {
        index = new_index(config);
        report("put",
               per_call([&](size_t turn) { must(znear_put(index.get(), turn, points[turn])); }, points.size(), 0.1));
    }

  public:
    using Survey::Survey;

    void run() {
        make_far_queries();
        if (config.kind == std::string("morton") && (config.metric == ZNEAR_L2 || work.geo))
            with_peer_width(work, [&](auto width) { time_peer<width()>(); });
        report_beside_peer("load", per_item(points.size(), [&] { index = settled_index(config, points); }));
        report_memory("memory", points.size());
        searches();
        listings();
        writes();
        mass_delete();
        fill_singly();
    }
};

} // namespace

void survey_points(const Workload &work, const znear_config &config) {
    PointSurvey(work, config).run();
}
