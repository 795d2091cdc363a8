// What the parts of the survey share. Each prints lines of a work, its figure, the unit, and maybe its floor: the name
// and the figure of the least that the same job could cost.
#pragma once

#include <map>

#include "workload.hpp"

// Nanoseconds for each call of work(turn), over a few hundredths of a second or `most` calls.
template <class Work> double per_call(Work work, size_t most = SIZE_MAX, double enough = 0.02) {
    size_t turn = 0;
    double start = clock_seconds();
    do
        for (size_t end = std::min(turn + 1 + turn / 2, most); turn < end; turn++) work(turn);
    while (turn < most && clock_seconds() < start + enough);
    return (clock_seconds() - start) * 1e9 / static_cast<double>(turn);
}

// Nanoseconds for each of the items that one call of work() handles.
template <class Work> double per_item(size_t items, Work work) {
    return seconds(work) * 1e9 / static_cast<double>(items);
}

class Survey {
    std::map<std::string, double> figures;

  protected:
    const Workload &work;
    const Points &points;
    znear_config config;
    Index index{nullptr, znear_index_free};
    Results results;

    // Keeps a figure as a floor for later works, and prints nothing.
    void note(const std::string &name, double figure) {
        figures[name] = figure;
    }

    // The floor is an earlier work, if that has been timed.
    void report(const std::string &name, double figure, const std::string &floor = "", const char *unit = "ns") {
        const auto found = figures.find(floor);
        std::printf("%s\t%.1f\t%s\t%s\t%.1f\n", name.c_str(), figure, unit, floor.c_str(),
                    found != figures.end() ? found->second : 0);
        note(name, figure);
    }

    const znear_view *view() const {
        return znear_live(index.get());
    }

    const double *query_at(size_t turn) const {
        return work.queries[turn % work.queries.size()];
    }

    uint64_t scattered_id(size_t turn) const {
        return turn * 2654435761U % points.size(); // A prime, so no id comes twice before all have come.
    }

    static void write(const Index &target, const znear_change &change) {
        const znear_batch batch{&change, 1, 0};
        must(znear_write(target.get(), &batch, nullptr));
    }

    void tidy() {
        must(znear_settle(index.get()));
        for (size_t done = 1; done > 0;) must(znear_tidy(index.get(), 0, SIZE_MAX, &done));
    }

    double time_nearest(const znear_view *searched, const Points &queries, const znear_query &query) {
        return per_call(
            [&](size_t turn) { must(znear_nearest(searched, &query, queries[turn % queries.size()], 1, &results)); });
    }

    double time_nearest(const znear_query &query) {
        return time_nearest(view(), work.queries, query);
    }

    // Reads up to `most` rows of a stream, frees it, and returns their number.
    size_t drain(znear_stream *stream, size_t most = SIZE_MAX) {
        size_t rows = 0;
        do {
            must(znear_stream_next(stream, std::min<size_t>(most - rows, 4096), &results));
            rows += results.count;
        } while (!results.end && rows < most);
        znear_stream_free(stream);
        return rows;
    }

    // For each stream that open(turn, &stream) gives, read up to `most` rows.
    template <class Open> double time_stream(size_t most, Open open) {
        return per_call([&](size_t turn) {
            znear_stream *stream;
            must(open(turn, &stream));
            drain(stream, most);
        });
    }

    // The same for each row.
    template <class Open> double time_rows(size_t most, Open open) {
        size_t rows = 0;
        size_t streams = 0;
        const double each = per_call([&](size_t turn) {
            znear_stream *stream;
            must(open(turn, &stream));
            rows += drain(stream, most);
            streams++;
        });
        require(rows > 0, "a stream of the survey has no rows");
        return each * static_cast<double>(streams) / static_cast<double>(rows);
    }

    // The distance from a point to its k-th nearest.
    double radius_for(const double *point, size_t k) {
        const znear_query query = query_for(k);
        must(znear_nearest(view(), &query, point, 1, &results));
        return results.distances[results.count - 1];
    }

  public:
    Survey(const Workload &work, const znear_config &config) : work(work), points(work.points), config(config) {}
};

// A ring on the globe, as ragged as a coast: each octave of detail is half as high.
class Coast {
    std::vector<double> offsets, vertices;
    uint64_t vertex_count;
    uint64_t one = 1;

  public:
    explicit Coast(size_t edges) : vertices(2 * (edges + 1)), vertex_count(edges + 1) {
        for (size_t i = 0; i <= edges; i++) {
            const double angle = 2 * M_PI * static_cast<double>(i % edges) / static_cast<double>(edges);
            double reach = 1;
            for (size_t waves = 2; waves < edges / 2; waves *= 2) {
                const auto frequency = static_cast<double>(waves + 1);
                reach += 0.6 / frequency * std::sin(angle * frequency + frequency);
            }
            offsets.push_back(reach * std::sin(angle));
            offsets.push_back(reach * std::cos(angle));
        }
    }

    // The size is its mean radius, in degrees.
    void place(const double *centre, double size) {
        for (size_t i = 0; i < offsets.size(); i++) {
            const double limit = i % 2 == 0 ? 90 : 180;
            vertices[i] = std::clamp(centre[i % 2] + size * offsets[i], -limit, limit);
        }
    }

    // Borrowed from the coast.
    znear_regions region() const {
        znear_regions regions{ZNEAR_POLYGON, 1};
        regions.polygons = {vertex_count, 1, 1, vertices.data(), &vertex_count, &one, &one};
        return regions;
    }
};

void survey_points(const Workload &work, const znear_config &config);
void survey_records(const Workload &work, const znear_config &config);
void survey_radius(const Workload &work, const znear_config &config);
void survey_polygons(const Workload &work, const znear_config &config);
void survey_zones(const Workload &work, const znear_config &config);
void survey_watches(const Workload &work, const znear_config &config);
