/* Filtered searches of an index so large that the queries of a batch take turns: with one filter for all, with
 * parameters for each point, and on ids. */
#include "lib/internals.h"
#include "support/oracle.h"

enum { POINTS = 200000, QUERIES = 9, MOST_K = 100, ID_BYTES = 24, START = 1000, LATER = 2000, STATES = 4 };

/* A point's int id is its number. */
typedef struct table {
    oracle_space space;
    bool text_ids;
    znear_index *index;
    int64_t now;
    size_t count;
    double points[2 * POINTS];
    int64_t serials[POINTS], expiries[POINTS];
    double loads[POINTS];
    uint8_t lacks_load[POINTS], states[POINTS];
    znear_text ids[POINTS];
    char id_bytes[POINTS][ID_BYTES];
    double queries[2 * QUERIES];
    double distances[QUERIES][POINTS];
} table;

static const char *const state_names[STATES] = {"free", "busy", "waiting at the depot for a driver and a load", "lost"};

static table the;
static znear_results results;

static void measure_distances(void) {
    for (size_t query = 0; query < QUERIES; query++)
        for (size_t i = 0; i < the.count; i++) {
            const double *from = the.queries + 2 * query, *to = the.points + 2 * i;
            double x = to[0] - from[0], y = to[1] - from[1];
            if (the.space.metric == ZNEAR_L2) {
                the.distances[query][i] = sqrt(x * x + y * y);
                continue;
            }
            /* The haversine, since the oracle's long doubles are too slow for so many. */
            double across = sin(x * M_PI / 360), along = sin(y * M_PI / 360);
            double half = across * across + cos(from[0] * M_PI / 180) * cos(to[0] * M_PI / 180) * along * along;
            the.distances[query][i] = 2 * ZNEAR_EARTH_RADIUS * atan2(sqrt(half), sqrt(fmax(1 - half, 0)));
        }
}

/* A third of the points expire before LATER, and so do all of those to the west of the first query. */
static void load(znear_config config, size_t count) {
    static znear_text states[POINTS];
    randomness random = {setting("ZNEAR_SEED", 1)};
    the.space = (oracle_space){config.metric, 0, 2};
    the.text_ids = config.text_ids;
    the.count = count;
    the.now = START;
    for (size_t i = 0; i < QUERIES; i++) scatter_point(SCATTER_UNIFORM, &the.space, &random, i, the.queries + 2 * i);
    for (size_t i = 0; i < count; i++) {
        scatter_point(SCATTER_UNIFORM, &the.space, &random, i, the.points + 2 * i);
        the.serials[i] = (int64_t)(i * 104729 % count);
        the.loads[i] = random_between(&random, 0, 1);
        the.lacks_load[i] = one_in(&random, 10);
        the.states[i] = i % 10000 == 77 ? 3 : i % 50 == 1 ? 2 : (uint8_t)random_below(&random, 2);
        states[i] = TEXT(state_names[the.states[i]]);
        double west = the.queries[1] - the.points[2 * i + 1];
        the.expiries[i] = one_in(&random, 3) || (west > -1 && west < 20) ? LATER : one_in(&random, 2) ? 0 : 2 * LATER;
        sprintf(the.id_bytes[i], "%zu%s", i, i % 2 == 0 ? "" : "-is-a-longer-id");
        the.ids[i] = TEXT(the.id_bytes[i]);
    }
    config.dimension = 2;
    config.clock = read_fake_clock;
    config.clock_context = &the.now;
    the.index = new_index(config);
    znear_column columns[] = {{TEXT("serial"), ZNEAR_INT, the.serials},
                              {TEXT("load"), ZNEAR_DOUBLE, .doubles = the.loads, .absent = the.lacks_load},
                              {TEXT("state"), ZNEAR_TEXT, .texts = states}};
    assert_ok(write_one(the.index, (znear_change){ZNEAR_PUT,
                                                  count,
                                                  {.texts = the.text_ids ? the.ids : NULL},
                                                  the.points,
                                                  columns,
                                                  COUNT_OF(columns),
                                                  .expires_at = the.expiries}));
    assert_ok(znear_settle(the.index));
    measure_distances();
}

/* ---- Filters. Each is made from a number `n`, which is about how many points pass at most. ---- */

typedef struct arguments {
    znear_value values[2];
    znear_list list;
    int64_t ints[3];
    znear_text texts[3];
} arguments;

typedef enum form { BELOW, STATE_AND_LOAD, EITHER, SERIAL_IN, NOT_ABOVE, ID_IS, ID_IN, ID_OR_ID, ID_RANGE, FORMS } form;

static const struct {
    const char *expression;
    size_t parameter_count;
} forms[FORMS] = {
    [BELOW] = {"serial < $1", 1},
    [STATE_AND_LOAD] = {"state = $1 and load < $2", 2},
    [EITHER] = {"serial < $1 or (state = 'lost' and load < $2)", 2},
    [SERIAL_IN] = {"serial in $1 or (state in ('busy', 'lost') and serial < $2)", 2},
    [NOT_ABOVE] = {"not (load >= $1) and state != 'free'", 1},
    [ID_IS] = {"id = $1", 1},
    [ID_IN] = {"id in $1 and state != 'lost'", 1},
    [ID_OR_ID] = {"id = $1 or id = $2", 2},
    [ID_RANGE] = {"id >= $1 and id < $2", 2},
};

static znear_value int_value(size_t number) {
    return (znear_value){ZNEAR_INT, (int64_t)number};
}

static znear_value id_value(size_t which) {
    if (!the.text_ids) return int_value(which);
    return (znear_value){ZNEAR_TEXT, .text = which < the.count ? the.ids[which] : TEXT("nobody")};
}

static double share_of(size_t n) {
    return (double)n / (double)the.count;
}

static void make_arguments(form form, size_t n, arguments *made) {
    znear_value share = {ZNEAR_DOUBLE, .real = share_of(n)}, list = {ZNEAR_LIST, .list = &made->list};
    znear_value state = {ZNEAR_TEXT, .text = TEXT(state_names[n % STATES])};
    const znear_value values[FORMS][2] = {
        [BELOW] = {int_value(n)},
        [STATE_AND_LOAD] = {state, share},
        [EITHER] = {int_value(n), share},
        [SERIAL_IN] = {list, int_value(n)},
        [NOT_ABOVE] = {share},
        [ID_IS] = {id_value(n)},
        [ID_IN] = {list},
        [ID_OR_ID] = {id_value(n), id_value(n / 2)},
        [ID_RANGE] = {int_value(77), int_value(77 + n)},
    };
    memcpy(made->values, values[form], sizeof made->values);
    for (size_t i = 0; i < 3; i++) {
        made->ints[i] = (int64_t)(n + 77 * i);
        made->texts[i] = id_value(n + 77 * i).text;
    }
    made->list =
        (znear_list){form == ID_IN && the.text_ids ? ZNEAR_TEXT : ZNEAR_INT, 3, made->ints, .texts = made->texts};
}

static bool is_listed(size_t number, size_t n) {
    return number == n || number == n + 77 || number == n + 154;
}

static bool passes(form form, size_t n, size_t i) {
    size_t serial = (size_t)the.serials[i];
    bool light = !the.lacks_load[i] && the.loads[i] < share_of(n);
    if (the.expiries[i] != 0 && the.expiries[i] <= the.now) return false;
    switch (form) {
    case BELOW: return serial < n;
    case STATE_AND_LOAD: return the.states[i] == n % STATES && light;
    case EITHER: return serial < n || (the.states[i] == 3 && light);
    case SERIAL_IN: return is_listed(serial, n) || (the.states[i] % 2 == 1 && serial < n);
    case NOT_ABOVE: return light && the.states[i] != 0;
    case ID_IS: return i == n;
    case ID_IN: return is_listed(i, n) && the.states[i] != 3;
    case ID_OR_ID: return i == n || i == n / 2;
    default: return i >= 77 && i < 77 + n;
    }
}

/* ---- Brute force ---- */

/* The nearest matches of one query. Random positions make no ties. */
typedef struct truth {
    size_t count;
    size_t points[MOST_K + 1];
} truth;

static void find_truth(form form, size_t n, size_t query, truth *found) {
    const double *distances = the.distances[query];
    found->count = 0;
    for (size_t i = 0; i < the.count; i++) {
        if ((found->count == MOST_K && distances[i] > distances[found->points[MOST_K - 1]]) || !passes(form, n, i))
            continue;
        size_t at = found->count;
        for (; at > 0 && distances[found->points[at - 1]] > distances[i]; at--)
            found->points[at] = found->points[at - 1];
        found->points[at] = i;
        found->count += found->count < MOST_K;
    }
}

static size_t point_in_row(size_t row) {
    if (!the.text_ids) return results.ids[row];
    char id[ID_BYTES];
    snprintf(id, sizeof id, "%.*s", (int)results.text_ids[row].size, results.text_ids[row].bytes);
    return strtoul(id, NULL, 10);
}

/* `except` is the point that the query leaves out, if it does. */
static void expect_answers(const znear_query *query, const truth *truths, size_t count, size_t except) {
    size_t row = 0;
    for (size_t which = 0; which < count; which++) {
        size_t given = 0;
        for (size_t rank = 0; rank < truths[which].count && given < query->k; rank++) {
            size_t point = truths[which].points[rank];
            double distance = the.distances[which][point];
            if (point == except || (query->capped && distance > query->within)) continue;
            expect(given < results.counts[which] && point_in_row(row) == point,
                   "k %zu: answer %zu of query %zu is not %zu", query->k, given, which, point);
            assert_near(results.distances[row], distance, distance * 1e-8);
            if (query->select.all_fields) assert_int_equal(results.columns[0].ints[row], the.serials[point]);
            given++;
            row++;
        }
        assert_int_equal(results.counts[which], given);
    }
    assert_int_equal(results.count, row);
}

/* Asks in several ways. Query i has the filter of ns[i]; unless `per_point`, those are all the same. */
static void check_batch(const znear_view *view, form form, const size_t ns[QUERIES], bool per_point) {
    static const size_t ks[] = {1, 10, 40, 70};
    size_t each = forms[form].parameter_count;
    arguments made[QUERIES];
    znear_value parameters[2 * QUERIES];
    truth truths[QUERIES];
    for (size_t i = 0; i < QUERIES; i++) {
        make_arguments(form, ns[i], &made[i]);
        memcpy(parameters + i * each, made[i].values, each * sizeof *parameters);
        find_truth(form, ns[i], i, &truths[i]);
    }
    for (size_t turn = 0; turn < 2 * COUNT_OF(ks); turn++) {
        znear_query query = {ks[turn / 2], .where = {TEXT(forms[form].expression), parameters, each},
                             .select.all_fields = turn % 3 == 0, .parameters_per_point = per_point};
        query.capped = turn % 2 == 1;
        query.within = !query.capped ? 0 : (the.space.metric == ZNEAR_GEO ? 2e5 : 1) * (turn % 4 == 1 ? 10 : 1);
        uint64_t except = turn / 2 == 1 && truths[1].count > 0 ? truths[1].points[0] : POINTS;
        if (except != POINTS)
            query.except = the.text_ids ? (znear_ids){.texts = &the.ids[except]} : (znear_ids){&except};
        assert_ok(znear_nearest(view, &query, the.queries, QUERIES, &results));
        expect_answers(&query, truths, QUERIES, except);
        assert_ok(znear_nearest(view, &query, the.queries, 1, &results));
        expect_answers(&query, truths, 1, except);
    }
}

static bool suits_ids(form form) {
    return form != ID_RANGE || !the.text_ids;
}

/* Queries that match nothing, a few, and nearly all lie side by side, so that they end out of turn. */
static void check_parameters_per_point(const znear_view *view, const char *name) {
    size_t ns[QUERIES] = {the.count / 2,     301, 0, the.count, 5, the.count / 50 + 2, 43, the.count - 1,
                          the.count / 10 + 1};
    for (form form = 0; form < FORMS; form++) {
        set_context("%s, time %d, '%s' for each point", name, (int)the.now, forms[form].expression);
        if (suits_ids(form)) check_batch(view, form, ns, true);
    }
}

static void check_shared_filters(void) {
    static const size_t sizes[] = {POINTS - 3, POINTS / 20, 402, 7, 0};
    for (form form = 0; form < ID_IS; form++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            size_t ns[QUERIES];
            for (size_t query = 0; query < QUERIES; query++) ns[query] = sizes[i];
            set_context("time %d, '%s' of %zu", (int)the.now, forms[form].expression, sizes[i]);
            check_batch(znear_live(the.index), form, ns, false);
        }
}

static void expect_little_work(const char *what) {
    expect(results.points_examined + results.blocks_examined <= 200, "%s took %zu points and %zu blocks", what,
           (size_t)results.points_examined, (size_t)results.blocks_examined);
}

static void check_id_filter(form form, size_t n) {
    const znear_view *live = znear_live(the.index);
    arguments made;
    truth found;
    make_arguments(form, n, &made);
    find_truth(form, n, 0, &found);
    znear_query query = {MOST_K, .where = {TEXT(forms[form].expression), made.values, forms[form].parameter_count}};
    set_context("time %d, '%s' of %zu", (int)the.now, forms[form].expression, n);

    znear_stream *stream;
    assert_ok(znear_stream_nearest(live, &query, the.queries, &stream));
    assert_ok(znear_stream_next(stream, MOST_K, &results));
    znear_stream_free(stream);
    assert_int_equal(results.count, found.count);
    for (size_t row = 0; row < found.count; row++) assert_int_equal(point_in_row(row), found.points[row]);
    expect_little_work("a stream");
    assert_ok(znear_total(live, &(znear_range){.where = query.where}, ZNEAR_COUNT, (znear_text){0}, &results));
    assert_int_equal(results.counts[0], found.count);
    expect_little_work("a count");
    for (query.k = 1; query.k <= MOST_K; query.k *= 10) {
        assert_ok(znear_nearest(live, &query, the.queries, 1, &results));
        expect_answers(&query, &found, 1, POINTS);
        expect_little_work("a search");
    }
}

static void check_id_filters(void) {
    static const size_t ns[] = {0, 1, 60, 77, POINTS / 2, POINTS - 1, POINTS};
    for (form form = ID_IS; form < FORMS && suits_ids(form); form++)
        for (size_t i = 0; i < COUNT_OF(ns); i++)
            if (form != ID_RANGE || ns[i] < MOST_K) check_id_filter(form, ns[i]);
}

/* ---- Cases ---- */

static void a_large_index_agrees_with_brute_force(void **state) {
    load(*(const znear_config *)*state, POINTS);
    assert_true(census_of(the.index).root_lane > 3);
    for (the.now = START; the.now <= LATER; the.now += LATER - START) {
        check_shared_filters();
        check_parameters_per_point(znear_live(the.index), "live");
        check_id_filters();
    }
    the.now = LATER;
    assert_int_equal(info_of(the.index).stored, POINTS); /* The expired points were there to be skipped. */
    znear_index_free(the.index);
}

static void small_indexes_take_parameters_for_each_point(void **state) {
    (void)state;
    static const char *const kinds[] = {"morton", "morton", "kdtree", "array"};
    znear_field indexed = {TEXT("serial"), ZNEAR_INT, true};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        load((znear_config){.kind = kinds[i], .text_ids = i % 2 == 0, .fields = &indexed, .field_count = i == 1}, 3000);
        check_parameters_per_point(znear_live(the.index), kinds[i]);
        znear_view *snapshot;
        assert_ok(znear_snapshot_take(the.index, &snapshot));
        the.now = LATER;
        check_parameters_per_point(snapshot, kinds[i]);
        znear_snapshot_release(snapshot);
        znear_index_free(the.index);
    }
}

/* There are more queries than are bound at once, and enough to be reordered. */
static void each_of_many_queries_keeps_its_own_parameters(void **state) {
    (void)state;

    enum { COUNT = 3000 };

    static znear_value serials[COUNT];
    load((znear_config){0}, COUNT);
    for (size_t i = 0; i < COUNT; i++) serials[i] = int_value((size_t)the.serials[COUNT - 1 - i]);
    znear_query query = {3, .where = {TEXT("serial = $1"), serials, 1}, .parameters_per_point = true};
    assert_ok(znear_nearest(znear_live(the.index), &query, the.points, COUNT, &results));
    assert_int_equal(results.count, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(results.ids[i], COUNT - 1 - i);
        assert_near(results.distances[i],
                    (double)oracle_distance(&the.space, the.points + 2 * i, the.points + 2 * results.ids[i]), 1e-9);
    }
    serials[70] = (znear_value){ZNEAR_TEXT, .text = TEXT("seven")};
    assert_refused(znear_nearest(znear_live(the.index), &query, the.points, COUNT, &results), ZNEAR_EINVAL, "query 70");
    znear_index_free(the.index);
}

/* So many ties send each query from the depth-first search on to the enumerator. */
static void queries_into_a_crowd_keep_their_own_parameters(void **state) {
    (void)state;

    enum { COUNT = 2000, K = 3 };

    static const double origins[2 * COUNT];
    static int64_t serials[COUNT];
    znear_value least[QUERIES];
    for (size_t i = 0; i < COUNT; i++) serials[i] = (int64_t)i;
    for (size_t i = 0; i < QUERIES; i++) least[i] = int_value(100 * i);
    znear_index *index = new_index((znear_config){.dimension = 2});
    znear_column column = {TEXT("serial"), ZNEAR_INT, serials};
    assert_ok(
        write_one(index, (znear_change){.count = COUNT, .points = origins, .columns = &column, .column_count = 1}));
    znear_query query = {K, .where = {TEXT("serial >= $1"), least, 1}, .parameters_per_point = true};
    assert_ok(znear_nearest(znear_live(index), &query, origins, QUERIES, &results));
    assert_int_equal(results.count, K * QUERIES);
    for (size_t row = 0; row < results.count; row++) assert_int_equal(results.ids[row], 100 * (row / K) + row % K);
    znear_index_free(index);
}

int main(void) {
    static znear_config plane = {.metric = ZNEAR_L2}, globe = {.metric = ZNEAR_GEO, .text_ids = true};
    const struct CMUnitTest tests[] = {
        {"a large plane with int ids", a_large_index_agrees_with_brute_force, .initial_state = &plane},
        {"a large globe with text ids", a_large_index_agrees_with_brute_force, .initial_state = &globe},
        cmocka_unit_test(small_indexes_take_parameters_for_each_point),
        cmocka_unit_test(each_of_many_queries_keeps_its_own_parameters),
        cmocka_unit_test(queries_into_a_crowd_keep_their_own_parameters),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
