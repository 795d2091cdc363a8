/* Indexed fields and updates of values in the kinds that are built in one go. Work is judged by counters. */
#include <unistd.h>

#include "lib/fleet.h"
#include "lib/internals.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { POINTS = 9000, LABELS = 900, MATCHES = POINTS / LABELS, MOST_DIMS = 24 };

typedef struct trial {
    const char *kind;
    int dimension;
    bool keeps_rows; /* when only their values change */
} trial;

static const trial trials[] = {{"array", 3, true}, {"kmeans", 24, true}, {"forest", 8, true}, {"auto", 20, true},
                               {"kdtree", 12},     {"voronoi", 1},       {"shifted", 2}};

static double points[POINTS * MOST_DIMS];
static uint64_t ids[POINTS];
static int64_t now;
static znear_results results;

/* Point i gets the label (i + shift) % LABELS. */
static void write_labels(znear_index *index, znear_change change, int64_t shift) {
    static int64_t labels[POINTS];
    for (int i = 0; i < POINTS; i++) labels[i] = (i + shift) % LABELS;
    change.ids.numbers = ids;
    change.columns = &(znear_column){TEXT("label"), ZNEAR_INT, labels};
    change.column_count = 1;
    assert_ok(write_one(index, change));
}

static znear_index *labelled(const trial *trial, int64_t ttl_ms) {
    randomness random = {3};
    set_context("%s", trial->kind);
    for (int i = 0; i < POINTS * MOST_DIMS; i++) points[i] = (float)random_between(&random, 0, 1);
    for (int i = 0; i < POINTS; i++) ids[i] = (uint64_t)i;
    now = 1000;
    znear_index *index = new_index(
        (znear_config){trial->dimension, .kind = trial->kind, .fields = &(znear_field){TEXT("label"), ZNEAR_INT, true},
                       .field_count = 1, .clock = read_fake_clock, .clock_context = &now,
                       .tuning.trees = strcmp(trial->kind, "forest") == 0, .rebuilds_in_tidy = true});
    write_labels(index, (znear_change){ZNEAR_PUT, POINTS, .points = points, .ttl_ms = ttl_ms}, 0);
    return index;
}

static void expect_little_work(const char *search) {
    expect(results.points_examined <= 2 * (size_t)MATCHES && results.blocks_examined < 40,
           "%s read %zu points and %zu blocks", search, (size_t)results.points_examined,
           (size_t)results.blocks_examined);
}

static void expect_just_the_matches(const char *search, int64_t shift) {
    expect(results.count == MATCHES, "%s found %zu points", search, results.count);
    for (size_t row = 0; row < results.count; row++) assert_int_equal((results.ids[row] + shift) % LABELS, 77);
    expect_little_work(search);
}

static void read_stream(znear_stream *stream) {
    assert_ok(znear_stream_next(stream, POINTS, &results));
    znear_stream_free(stream);
}

static void search_every_way(const znear_view *view, int64_t shift) {
    znear_query query = {.k = 20, .where = WHERE("label = 77")};
    znear_range ball = {{ZNEAR_BALL, 1, points, POINT(9)}, query.where};
    znear_stream *stream;
    for (int approximate = 0; approximate < 2; approximate++) {
        query.recall = approximate ? 0.9 : 0;
        assert_ok(znear_nearest(view, &query, points, 1, &results));
        expect_just_the_matches("nearest", shift);
        assert_ok(znear_stream_nearest(view, &query, points, &stream));
        read_stream(stream);
        expect_just_the_matches("a stream", shift);
    }
    assert_ok(znear_stream_range(view, &ball, &stream));
    read_stream(stream);
    expect_just_the_matches("a range", shift);
    assert_ok(znear_stream_within(view, &(znear_query){.capped = true, .within = 9, .where = query.where}, points, 1,
                                  &stream));
    read_stream(stream);
    expect_just_the_matches("a radius search", shift);
    assert_ok(znear_total(view, &(znear_range){.where = query.where}, ZNEAR_SUM, TEXT("label"), &results));
    assert_int_equal(results.columns[0].ints[0], 77 * MATCHES);
    expect_little_work("a total");
}

CASE(a_rare_indexed_value_is_found_without_a_search) {
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        znear_index *index = labelled(&trials[i], 0);
        const znear_view *live = znear_live(index);
        search_every_way(live, 0); /* All are recent. */
        assert_ok(znear_settle(index));
        search_every_way(live, 0);

        znear_view *snapshot;
        assert_ok(znear_snapshot_take(index, &snapshot));
        write_labels(index, (znear_change){ZNEAR_UPDATE, POINTS}, 5);
        search_every_way(live, 5);
        write_labels(index, (znear_change){ZNEAR_UPDATE, POINTS / 2, .points = points + 1}, 5);
        search_every_way(live, 5);
        assert_ok(write_one(index, (znear_change){ZNEAR_DELETE_WHERE, .where = WHERE("label in (76, 78)")}));
        assert_int_equal(info_of(index).stored, POINTS - 2 * MATCHES);
        search_every_way(live, 5);
        search_every_way(snapshot, 0);
        znear_snapshot_release(snapshot);
        assert_ok(znear_check(index));
        znear_index_free(index);
    }
}

/* A thirtieth of the points cost less to measure than an exact scan, and more than a search within a small budget. */
CASE(postings_are_followed_only_where_that_is_cheaper) {
    enum { SHARE = POINTS / 30 };

    znear_index *index = labelled(&trials[1], 0);
    const znear_view *live = znear_live(index);
    assert_ok(znear_settle(index));
    assert_ok(znear_nearest(live, &(znear_query){.k = 1, .where = WHERE("label < 30")}, points, 1, &results));
    assert_int_equal(results.points_examined, SHARE);
    assert_int_equal(results.exact_path, 0);
    assert_ok(
        znear_nearest(live, &(znear_query){.k = 1, .checks = 64, .where = WHERE("label < 30")}, points, 1, &results));
    assert_int_not_equal(results.points_examined, SHARE);
    assert_ok(znear_nearest(live, &(znear_query){.k = 1, .where = WHERE("label < 300")}, points, 1, &results));
    assert_int_equal(results.exact_path, 1);

    znear_stream *stream; /* It measures so many in several steps. */
    assert_ok(znear_stream_nearest(live, &(znear_query){.where = WHERE("label < 30")}, points, &stream));
    read_stream(stream);
    assert_int_equal(results.count, SHARE);
    assert_int_equal(results.points_examined, SHARE);
    for (size_t row = 1; row < SHARE; row++) assert_true(results.distances[row - 1] <= results.distances[row]);
    znear_index_free(index);
}

static size_t bytes_in_use(znear_index *index) {
    znear_info info = info_of(index);
    return info.bytes - info.spare_bytes;
}

/* Each round outlives the expiry that the round before it had put off. */
CASE(updates_of_values_leave_the_base_be) {
    for (const trial *trial = trials; trial != trials + 2; trial++) {
        znear_index *index = labelled(trial, 100);
        assert_ok(znear_settle(index));
        size_t bytes = bytes_in_use(index), reserved = 0;
        const void *store = store_of(index);
        for (int round = 1; round <= 12; round++, now += 60) {
            write_labels(index,
                         (znear_change){round % 2 == 0 ? ZNEAR_PUT : ZNEAR_UPDATE, POINTS,
                                        .points = round % 2 == 0 ? points : NULL, .ttl_ms = 100},
                         round);
            assert_ok(znear_tidy(index, 0, POINTS, NULL));
            assert_ok(znear_settle(index));
            assert_ptr_equal(store_of(index), store);
            assert_int_equal(info_of(index).pending, 0);
            assert_false(info_of(index).rebuilding);
            if (round == 4) reserved = info_of(index).bytes;
        }
        assert_in_range(bytes_in_use(index), 1, bytes + bytes / 4);
        assert_in_range(info_of(index).bytes, 1, reserved + reserved / 4);
        search_every_way(znear_live(index), 12);
        assert_ok(znear_check(index));

        /* A point that does expire is still left out by a rebuild. */
        write_labels(index, (znear_change){ZNEAR_UPDATE, POINTS - 1, .ttl_ms = 1000}, 0);
        now += 500;
        assert_ok(znear_settle(index));
        assert_int_equal(info_of(index).stored, POINTS - 1);
        znear_index_free(index);
    }
}

/* ---- Against the oracle ---- */

static void begin_fleet(history *history, const trial *trial, size_t number, size_t size) {
    history_plan plan = plan_for((oracle_space){ZNEAR_L2, 0, 2}, SCATTER_UNIFORM, size, number);
    plan.kind = trial->kind;
    plan.fields = plan.rebuilds_in_tidy = true;
    plan.indexed = number % 2 == 0;
    set_context("%s, seed %zu", plan.kind, (size_t)plan.seed);
    history_begin(history, &plan);
    fleet_write(history,
                (fleet_order){ZNEAR_PUT, size, .stride = STRIDE_FAR, .fields = number % 4 < 2 ? ALL_FIELDS : 0});
}

static fleet_order draw_update(randomness *random, size_t size, bool late) {
    fleet_order order = {ZNEAR_UPDATE, 1 + random_below(random, size), .shuffled = true};
    order.fields = (unsigned)(1 + random_below(random, ALL_FIELDS));
    order.wide = one_in(random, 2);
    order.expires = one_in(random, 2);
    order.new_field = late && one_in(random, 2);
    order.fractional = late && one_in(random, 2);
    return order;
}

CASE(snapshots_keep_the_values_that_updates_replace) {
    enum { SIZE = 500, STEPS = 10 };

    for (size_t number = 0; number < 8; number++) {
        history history;
        past past = {0};
        begin_fleet(&history, &trials[number / 4], number, SIZE);
        assert_ok(znear_settle(history.index));
        for (int step = 0; step < STEPS; step++) {
            if (step % 4 == 0) past_take(&past, &history);
            fleet_write(&history, draw_update(&history.random, SIZE, step > 3));
            if (step < 7) assert_int_equal(info_of(history.index).pending, 0);
            if (step >= 7)
                fleet_write(&history, (fleet_order){ZNEAR_UPDATE, 40, .shuffled = true, .stride = STRIDE_MIXED});
            history.model.now += 9;
            fleet_check(&history);
            if (past.snapshot != NULL) past_check(&past, &history);
            if (step % 4 == 2) past_release(&past);
        }
        past_release(&past);
        history_end(&history);
    }
}

CASE(updates_during_a_rebuild_leave_nothing_pending) {
    enum { SIZE = 900 };

    for (size_t number = 0; number < 8; number++) {
        history history;
        const trial *trial = &trials[number % 4 == 3 ? 4 : number / 4];
        begin_fleet(&history, trial, number, SIZE);
        fleet_write(&history, (fleet_order){ZNEAR_UPDATE, SIZE / 2, .fields = ALL_FIELDS, .wide = true});
        for (int waits = 0; !info_of(history.index).rebuilding; waits++) {
            assert_true(waits < 60000);
            assert_ok(znear_tidy(history.index, 0, 0, NULL));
            usleep(1000);
        }
        for (int step = 0; step < 3; step++) fleet_write(&history, draw_update(&history.random, SIZE, step > 0));
        for (int waits = 0; info_of(history.index).rebuilding; waits++) {
            assert_true(waits < 60000);
            assert_ok(znear_tidy(history.index, 0, SIZE, NULL));
            usleep(1000);
        }
        if (trial->keeps_rows) assert_int_equal(info_of(history.index).pending, 0);
        assert_int_equal(info_of(history.index).stored, SIZE);
        fleet_check(&history);
        history_end(&history);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rare_indexed_value_is_found_without_a_search),
        cmocka_unit_test(postings_are_followed_only_where_that_is_cheaper),
        cmocka_unit_test(updates_of_values_leave_the_base_be),
        cmocka_unit_test(snapshots_keep_the_values_that_updates_replace),
        cmocka_unit_test(updates_during_a_rebuild_leave_nothing_pending),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
