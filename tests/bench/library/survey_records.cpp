// The survey of records: text ids, fields, filters, conditions and expiry. The floors are the same jobs on bare points.
#include "survey.hpp"

namespace {

class Texts {
    std::vector<std::string> strings;

  public:
    std::vector<znear_text> texts;

    template <class Make> Texts(size_t count, Make make) {
        for (size_t row = 0; row < count; row++) strings.push_back(make(row));
        for (const std::string &string : strings) texts.push_back({string.data(), string.size()});
    }
};

znear_value value_of(int64_t integer) {
    return {ZNEAR_INT, integer};
}

znear_value value_of(znear_text text) {
    return {ZNEAR_TEXT, 0, 0, text};
}

// `state` is one of four words, and `owner` one of a hundredth as many as there are points. `serial` and its indexed
// twin `tag` differ in every point, and so does the text `plate`. None of them is related to place.
class RecordSurvey : Survey {
    enum : int64_t { START_MS = 1'800'000'000'000, LIFE_MS = 1'000'000 };

    const size_t count = points.size();
    int64_t now = START_MS;
    Texts ids{count, [](size_t row) { return "parcel:" + std::to_string(row); }};
    Texts states{count, [](size_t row) { return std::array{"sorted", "in transit", "held", "delivered"}[row % 4]; }};
    Texts owners{count, [this](size_t row) { return "customer-" + std::to_string(row % (count / 100)); }};
    Texts plates{count, [this](size_t row) { return "plate " + std::to_string(count + row); }};

    znear_ids id_at(size_t turn) const {
        return {nullptr, &ids.texts[scattered_id(turn)]};
    }

    void time_bare_points() {
        note("bare load", per_item(count, [&] { index = settled_index(config, points); }));
        for (size_t k : {10, 40, 1000}) note("bare k=" + std::to_string(k), time_nearest(query_for(k)));
        note("bare export", time_export({}));
        note("bare move",
             per_call([&](size_t turn) { must(znear_put(index.get(), scattered_id(turn), query_at(turn))); }));
    }

    void load() {
        std::vector<int64_t> serials(count);
        std::vector<int64_t> expiries(count);
        std::iota(serials.begin(), serials.end(), 0);
        for (size_t row = 0; row < count; row++) expiries[row] = START_MS + 1 + serials[row] * 7919 % LIFE_MS;
        const znear_column columns[] = {{znear_text_of("state"), ZNEAR_TEXT, nullptr, nullptr, states.texts.data()},
                                        {znear_text_of("owner"), ZNEAR_TEXT, nullptr, nullptr, owners.texts.data()},
                                        {znear_text_of("plate"), ZNEAR_TEXT, nullptr, nullptr, plates.texts.data()},
                                        {znear_text_of("serial"), ZNEAR_INT, serials.data()},
                                        {znear_text_of("tag"), ZNEAR_INT, serials.data()}};
        const znear_field tag{znear_text_of("tag"), ZNEAR_INT, true};
        znear_config with_fields = config;
        with_fields.text_ids = true;
        with_fields.fields = &tag;
        with_fields.field_count = 1;
        with_fields.clock = [](void *context) { return *static_cast<int64_t *>(context); };
        with_fields.clock_context = &now;
        index = new_index(with_fields);
        const double time = per_item(count, [&] {
            write(index, {ZNEAR_PUT, count, {nullptr, ids.texts.data()}, points[0], columns, 5, 0, expiries.data()});
            must(znear_settle(index.get()));
        });
        report("load", time, "bare load");
    }

    // parameter(row) gives $1, from a row that differs in each search.
    template <class Parameter>
    double time_filter(const znear_view *searched, const char *expression, Parameter parameter) {
        znear_query query = query_for(10);
        return per_call([&](size_t turn) {
            const znear_value value = parameter(scattered_id(turn));
            query.where = {znear_text_of(expression), &value, 1};
            must(znear_nearest(searched, &query, query_at(turn), 1, &results));
        });
    }

    void filters() {
        znear_query query = query_for(10);
        report("k=10", time_nearest(query), "bare k=10");
        query.select.all_fields = true;
        report("k=10, all fields", time_nearest(query), "bare k=10");
        auto text = [](const Texts &field) { return [&field](size_t row) { return value_of(field.texts[row]); }; };
        auto serial = [](size_t row) { return value_of(static_cast<int64_t>(row)); };
        auto hundredth = [&](size_t) { return serial(count / 100); };
        auto text_hundredth = [&](size_t) { return text(plates)(count / 100); };
        report("state =, 1 in 4", time_filter(view(), "state = $1", text(states)), "bare k=40");
        report("serial <, 1 in 100", time_filter(view(), "serial < $1", hundredth), "bare k=1000");
        report("plate <, 1 in 100", time_filter(view(), "plate < $1", text_hundredth), "bare k=1000");
        report("indexed tag =, 1", time_filter(view(), "tag = $1", serial), "bare k=10");
        report("serial =, 1", time_filter(view(), "serial = $1", serial), "indexed tag =, 1");
        report("plate =, 1", time_filter(view(), "plate = $1", text(plates)), "indexed tag =, 1");
        report("owner =, 100", time_filter(view(), "owner = $1", text(owners)), "bare k=1000");

        znear_view *snapshot;
        must(znear_snapshot_take(index.get(), &snapshot));
        znear_list list{ZNEAR_TEXT, 1000};
        auto listed = [&](size_t row) {
            list.texts = &ids.texts[row % (count - list.count)];
            return znear_value{ZNEAR_LIST, 0, 0, {}, 0, &list};
        };
        report("id =", time_filter(view(), "id = $1", text(ids)), "bare k=10");
        report("id =, snapshot", time_filter(snapshot, "id = $1", text(ids)), "id =");
        report("id in 1000", time_filter(view(), "id in $1", listed), "bare k=1000");
        report("id in 1000, snapshot", time_filter(snapshot, "id in $1", listed), "id in 1000");
        report("id not in 1000", time_filter(view(), "id not in $1", listed), "id in 1000");
        list.count = 20;
        report("id in 20", time_filter(view(), "id in $1", listed), "bare k=10");
        report("id in 20, snapshot", time_filter(snapshot, "id in $1", listed), "id in 20");
        znear_snapshot_release(snapshot);
    }

    // Each page starts behind the last one.
    void pages() {
        znear_query query = query_for(10);
        query.paged = true;
        std::string token;
        auto turn_page = [&](size_t) {
            query.after = {token.data(), token.size()};
            must(znear_nearest(view(), &query, query_at(0), 1, &results));
            token.assign(results.after.bytes, results.after.size);
        };
        query.k = count / 10;
        turn_page(0);
        query.k = 10;
        report("page, a tenth deep", per_call(turn_page, 1000), "bare k=10");
    }

    double time_export(const znear_select &select) {
        znear_range range{};
        range.select = select;
        return time_rows(count, [&](size_t, znear_stream **out) { return znear_stream_range(view(), &range, out); });
    }

    void totals() {
        znear_select everything{true, true};
        everything.all_fields = true;
        report("export", time_export(everything), "bare export", "ns/point");
        auto total = [&](const char *expression, znear_aggregate aggregate, const char *field) {
            znear_range range{};
            range.where.expression = znear_text_of(expression);
            return per_call(
                       [&](size_t) { must(znear_total(view(), &range, aggregate, znear_text_of(field), &results)); }) /
                   static_cast<double>(count);
        };
        report("count state =", total("state = 'held'", ZNEAR_COUNT, ""), "bare export", "ns/point");
        report("sum, owner in", total("owner in ('customer-1', 'customer-2')", ZNEAR_SUM, "serial"), "bare export",
               "ns/point");
    }

    double time_update(const char *field) {
        return per_call([&](size_t turn) {
            const auto value = static_cast<int64_t>(count + turn);
            const znear_column column{znear_text_of(field), ZNEAR_INT, &value};
            write(index, {ZNEAR_UPDATE, 1, id_at(turn), nullptr, &column, 1});
        });
    }

    void writes() {
        znear_select select{true};
        select.all_fields = true;
        report("get", per_call([&](size_t turn) { must(znear_get(index.get(), id_at(turn), 1, &select, &results)); }),
               "bare move");
        report("set a field", time_update("serial"), "bare move");
        report("set an indexed field", time_update("tag"), "bare move");
        auto move = [&](size_t turn) { write(index, {ZNEAR_UPDATE, 1, id_at(turn), query_at(turn)}); };
        report("move", per_call(move), "bare move");
        const double beside_snapshots = per_call([&](size_t turn) {
            znear_view *snapshot;
            must(znear_snapshot_take(index.get(), &snapshot));
            move(turn + count / 2);
            znear_snapshot_release(snapshot);
        });
        report("move, new snapshot", beside_snapshots, "move");

        const znear_text taken = znear_text_of("taken");
        const znear_column column{znear_text_of("state"), ZNEAR_TEXT, nullptr, nullptr, &taken};
        znear_claim_request claim{query_at(0), 1};
        claim.where.expression = znear_text_of("state = 'held'");
        claim.columns = &column;
        claim.column_count = 1;
        auto take = [&](size_t) { must(znear_claim(index.get(), &claim, &results)); };
        report("claim at one place", per_call(take, count / 100, 0.2), "move");
    }

    void expiry() {
        now = START_MS + LIFE_MS / 10 * 9;
        report("k=10, 90% expired", time_nearest(query_for(10)), "k=10");
        report("reclaim", per_item(count / 10 * 9, [&] { tidy(); }), "move", "ns/point");
        const znear_text serial = znear_text_of("serial");
        const znear_alteration drop{nullptr, 0, &serial, 1};
        report("drop a field", per_item(count / 10, [&] { must(znear_alter(index.get(), &drop)); }), "load",
               "ns/point");
        znear_change all{ZNEAR_DELETE_WHERE};
        report("delete all", per_item(count / 10, [&] { write(index, all); }), "move", "ns/point");
    }

  public:
    using Survey::Survey;

    void run() {
        time_bare_points();
        load();
        filters();
        pages();
        totals();
        writes();
        expiry();
    }
};

} // namespace

void survey_records(const Workload &work, const znear_config &config) {
    RecordSurvey(work, config).run();
}
