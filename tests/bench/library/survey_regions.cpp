// The survey of radius searches, and that of polygons. The floors are searches for the nearest, and boxes and balls.
#include "survey.hpp"

namespace {

class RadiusSurvey : Survey {
    const size_t batch = points.width > 16 ? 100 : 1000;

    // The median distance to the k-th nearest.
    double usual_radius(size_t k) {
        std::vector<double> radii;
        for (size_t turn = 0; turn < 21; turn++) radii.push_back(radius_for(points[scattered_id(turn)], k));
        std::sort(radii.begin(), radii.end());
        return radii[radii.size() / 2];
    }

    void time_streams(const std::string &suffix, znear_query query) {
        const size_t most = 200 * batch;
        auto graph = [&](size_t, znear_stream **out) { return znear_stream_graph(view(), &query, out); };
        auto pairs = [&](size_t, znear_stream **out) { return znear_stream_pairs(view(), &query, out); };
        auto within = [&](size_t queries) {
            return time_rows(most, [&](size_t turn, znear_stream **out) {
                return znear_stream_within(view(), &query, points[turn * queries % (points.size() - queries)], queries,
                                           out);
            });
        };
        report("graph" + suffix, time_rows(most, graph), "row of k=10", "ns/row");
        query.capped = true;
        query.within = usual_radius(30);
        report("within, singly" + suffix, within(1), "row of k=10", "ns/row");
        report("within, batched" + suffix, within(batch), "row of k=10", "ns/row");
        report("pairs" + suffix, time_rows(most, pairs), "row of k=10", "ns/row");
    }

  public:
    using Survey::Survey;

    void run() {
        index = settled_index(config, points);
        znear_query query = query_for(10);
        note("row of k=10", time_nearest(query) / 10);
        time_streams("", query);
        const std::string half = "id < " + std::to_string(points.size() / 2);
        query.where.expression = znear_text_of(half.c_str());
        time_streams(", filtered", query);
    }
};

// The large polygon has a vertex for every ten points, so its times are given for a vertex.
class PolygonSurvey : Survey {
    static constexpr double MIDDLE[] = {0, 0};
    static constexpr double LOW[] = {-40, -40};
    static constexpr double HIGH[] = {40, 40};

    double time_count(const znear_regions &regions) {
        const znear_range range{regions};
        return per_call([&](size_t) { must(znear_total(view(), &range, ZNEAR_COUNT, {}, &results)); });
    }

    double time_listing(const znear_regions &regions) {
        const znear_range range{regions};
        return time_rows(SIZE_MAX, [&](size_t, znear_stream **out) { return znear_stream_range(view(), &range, out); });
    }

    double time_confined(const znear_regions &region) {
        znear_query query = query_for(10);
        query.region = region;
        return time_nearest(query);
    }

    void districts() {
        std::vector<Coast> coasts;
        for (size_t turn = 0; turn < 100; turn++) coasts.emplace_back(64).place(query_at(turn), 0.2);
        auto count = [&](auto region) {
            return per_call([&](size_t turn) {
                const znear_range range{region(turn % coasts.size())};
                must(znear_total(view(), &range, ZNEAR_COUNT, {}, &results));
            });
        };
        const double radius = 22'000;
        note("count a ball", count([&](size_t turn) { return znear_regions{ZNEAR_BALL, 1, query_at(turn), &radius}; }));
        report("count, 64 edges", count([&](size_t turn) { return coasts[turn].region(); }), "count a ball");
        report("k=10 in a far ball", time_confined({ZNEAR_BALL, 1, query_at(0), &radius}), "k=10");
        report("k=10 in 64 far edges", time_confined(coasts[0].region()), "k=10");
    }

    void continent() {
        const size_t edges = points.size() / 10;
        const auto vertices = static_cast<double>(edges);
        Coast coast(edges);
        coast.place(MIDDLE, HIGH[0]);
        const znear_regions box{ZNEAR_BOX, 1, nullptr, nullptr, LOW, HIGH};
        znear_regions region = coast.region();
        report("list a box", time_listing(box), "", "ns/row");
        report("list, many edges", time_listing(region), "list a box", "ns/row");
        report("k=10 in a large box", time_confined(box), "k=10");
        report("count, many edges", time_count(region) / vertices, "", "ns/vertex");
        report("k=10 in many edges", time_confined(region) / vertices, "count, many edges", "ns/vertex");
        region.outside = true;
        report("count outside them", time_count(region) / vertices, "count, many edges", "ns/vertex");
        znear_range grid{box};
        grid.grid_rows = 256;
        grid.grid_columns = 256;
        report("grid of 256 by 256",
               per_call([&](size_t) { must(znear_total(view(), &grid, ZNEAR_COUNT, {}, &results)); }) / 65536, "",
               "ns/cell");
    }

  public:
    using Survey::Survey;

    void run() {
        index = settled_index(config, points);
        note("k=10", time_nearest(query_for(10)));
        districts();
        continent();
    }
};

} // namespace

void survey_radius(const Workload &work, const znear_config &config) {
    RadiusSurvey(work, config).run();
}

void survey_polygons(const Workload &work, const znear_config &config) {
    PolygonSurvey(work, config).run();
}
