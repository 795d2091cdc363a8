// The survey of zone sets, and that of watches, on the globe. There is a zone or a watch for every hundred points.
#include <utility>

#include "survey.hpp"
#include "znear_watcher.h"

namespace {

class ZoneSurvey : protected Survey {
  protected:
    const size_t count = points.size() / 100;
    Index zones{nullptr, znear_index_free};

    void put_zone(uint64_t id, const znear_regions &region) {
        znear_change change{ZNEAR_PUT, 1, {&id, nullptr}};
        change.regions = region;
        write(zones, change);
    }

    // From 100 m to 50 km.
    static double radius_of(size_t zone) {
        return 100 * std::pow(500, static_cast<double>(zone % 64) / 64);
    }

    void put_ball(size_t zone, const double *centre) {
        const double radius = radius_of(zone);
        put_zone(zone, {ZNEAR_BALL, 1, centre, &radius});
    }

    void put_coast(size_t zone, const double *centre) {
        coast.place(centre, radius_of(zone) / 111'000);
        put_zone(zone, coast.region());
    }

    // A road, 100 m wide, runs at a slant for up to 1,000 km.
    void put_road(size_t zone, const double *start) {
        const double lat = start[0] - std::copysign(radius_of(zone) / 8000, start[0]);
        const double lon = start[1] - std::copysign(radius_of(zone) / 8000, start[1]);
        const double ring[] = {start[0], start[1],        lat,      lon,      lat + 1e-3,
                               lon,      start[0] + 1e-3, start[1], start[0], start[1]};
        const uint64_t vertices = 5;
        const uint64_t one = 1;
        znear_regions road{ZNEAR_POLYGON, 1};
        road.polygons = {vertices, 1, 1, ring, &vertices, &one, &one};
        put_zone(zone, road);
    }

    using Put = void (ZoneSurvey::*)(size_t zone, const double *place);

    double fill_zones(Put put) {
        znear_config set = config;
        set.kind = nullptr;
        set.zones = true;
        zones = new_index(set);
        return per_item(count, [&] {
            for (size_t zone = 0; zone < count; zone++) (this->*put)(zone, points[zone]);
        });
    }

    void fill_balls() {
        fill_zones(&ZoneSurvey::put_ball);
    }

    // A step takes a point up to about 50 m from its first place.
    double time_steps() {
        return per_call([&](size_t turn) {
            const uint64_t id = scattered_id(turn);
            const double step = static_cast<double>(++steps % 1000) * 5e-7;
            const double place[] = {points[id][0] + step, points[id][1] - step};
            write(index, {ZNEAR_UPDATE, 1, {&id, nullptr}, place});
            if (turn % 64 == 0) read_events();
        });
    }

    virtual void read_events() {}

  private:
    size_t steps = 0;
    Coast coast{32};

    void time_zones(const std::string &shape, Put put) {
        report("put " + shape, fill_zones(put), "move a point");
        const znear_locate_query query{};
        auto locate = [&](size_t batch) {
            return per_call([&](size_t turn) {
                       must(znear_locate(zones.get(), &query, query_at(turn * batch % 9000), batch, &results));
                   }) /
                   static_cast<double>(batch);
        };
        report("locate in " + shape, locate(1), "k=1");
        report("the same, batched, " + shape, locate(1000), "k=1");
        const znear_range range{};
        const znear_zones all{znear_live(zones.get())};
        const double totals = time_stream(SIZE_MAX, [&](size_t, znear_stream **out) {
            return znear_stream_zone_totals(view(), &range, &all, ZNEAR_COUNT, {}, out);
        });
        report("count by " + shape, totals / static_cast<double>(count), "count a ball", "ns/zone");
        auto list = [&](size_t, znear_stream **out) { return znear_stream_by_zone(view(), &range, &all, out); };
        report("list by " + shape, time_rows(200'000, list), "", "ns/row");
        report("move " + shape, per_call([&](size_t turn) { (this->*put)(turn % count, query_at(turn)); }),
               "move a point");
    }

  public:
    using Survey::Survey;
    virtual ~ZoneSurvey() = default;

    void run() {
        index = settled_index(config, points);
        note("k=1", time_nearest(query_for(1)));
        note("count a ball", per_call([&](size_t turn) {
                 const double radius = radius_of(turn);
                 const znear_range range{{ZNEAR_BALL, 1, points[turn % count], &radius}};
                 must(znear_total(view(), &range, ZNEAR_COUNT, {}, &results));
             }));
        note("move a point", time_steps());
        time_zones("balls", &ZoneSurvey::put_ball);
        time_zones("polygons", &ZoneSurvey::put_coast);
        time_zones("roads", &ZoneSurvey::put_road);
    }
};

class WatchSurvey : ZoneSurvey {
    znear_watcher *watcher = nullptr;

    void read_events() override {
        for (znear_events events; watcher != nullptr && znear_watcher_next(watcher, &events);) must(events.ending);
    }

    // describe(watch, query) fills in each query, which may borrow until the next call. Adding a watch includes reading
    // its first answer.
    template <class Describe> void time_watches(const std::string &name, size_t watches, Describe describe) {
        must(znear_watcher_new(nullptr, &watcher));
        const double adding = per_item(watches, [&] {
            for (size_t watch = 0; watch < watches; watch++) {
                znear_watch_query query{};
                describe(watch, query);
                must(znear_watcher_add(watcher, watch, index.get(), &query));
                read_events();
            }
        });
        if (watches > 1) report("add " + name, adding, "k=10");
        report("move, " + name, time_steps(), "move, unwatched");
        const double ending = per_item(watches, [&] {
            znear_watcher_free(std::exchange(watcher, nullptr));
            znear_advance(index.get());
        });
        if (watches > 1) report("end " + name, ending, "move, unwatched");
    }

    // Each hundred points have an owner.
    void give_owners() {
        std::vector<uint64_t> ids(points.size());
        std::vector<int64_t> owners(points.size());
        std::iota(ids.begin(), ids.end(), 0);
        for (uint64_t id : ids) owners[id] = static_cast<int64_t>(id / 100);
        const znear_field owner{znear_text_of("owner"), ZNEAR_INT, true};
        const znear_column column{owner.name, ZNEAR_INT, owners.data()};
        znear_config with_owners = config;
        with_owners.fields = &owner;
        with_owners.field_count = 1;
        index = new_index(with_owners);
        write(index, {ZNEAR_PUT, points.size(), {ids.data(), nullptr}, points[0], &column, 1});
        must(znear_settle(index.get()));
    }

  public:
    using ZoneSurvey::ZoneSurvey;

    void run() {
        give_owners();
        note("k=10", time_nearest(query_for(10)));
        note("move, unwatched", time_steps());
        double radius = 0;
        uint64_t id = 0;
        znear_value value{ZNEAR_INT};
        time_watches("balls", count, [&](size_t watch, znear_watch_query &query) {
            radius = radius_of(watch) / 10;
            query.region = {ZNEAR_BALL, 1, points[watch], &radius};
        });
        time_watches("nearest", count, [&](size_t watch, znear_watch_query &query) {
            query.point = points[watch];
            query.k = 10;
        });
        time_watches("near ids", count, [&](size_t watch, znear_watch_query &query) {
            id = watch;
            query.near_id = {&id, nullptr};
            query.k = 10;
        });
        auto filtered = [&](const char *expression, size_t k) {
            return [&, expression, k](size_t watch, znear_watch_query &query) {
                value.integer = static_cast<int64_t>(watch);
                query.where = {znear_text_of(expression), &value, 1};
                query.point = k > 0 ? points[watch] : nullptr;
                query.k = k;
                query.moves = true;
            };
        };
        time_watches("id =", count, filtered("id = $1", 0));
        time_watches("owner =", count, filtered("owner = $1", 0));
        time_watches("owner =, k=1", count, filtered("owner = $1", 1));
        fill_balls();
        time_watches("a zone set", 1, [&](size_t, znear_watch_query &query) { query.zones = zones.get(); });
    }
};

} // namespace

void survey_zones(const Workload &work, const znear_config &config) {
    ZoneSurvey(work, config).run();
}

void survey_watches(const Workload &work, const znear_config &config) {
    WatchSurvey(work, config).run();
}
