/* A watcher's limits, endings and threads, and the cases that random histories seldom meet. */
#include <pthread.h>
#include <stdatomic.h>

#include "support/engine.h"
#include "znear_host.h"
#include "znear_watcher.h"

typedef struct fixture {
    int64_t now;
    znear_index *index;
    znear_watcher *watcher;
    znear_events events;
} fixture;

static int set_up(void **state) {
    fixture *self = *state = calloc(1, sizeof *self);
    self->now = 1000000;
    self->index = new_index((znear_config){.dimension = 2, .clock = read_fake_clock, .clock_context = &self->now});
    assert_ok(znear_watcher_new(&(znear_watcher_config){.max_backlog = 4 << 20}, &self->watcher));
    return 0;
}

static int tear_down(void **state) {
    fixture *self = *state;
    znear_watcher_free(self->watcher);
    znear_index_free(self->index);
    free(self);
    return 0;
}

static const znear_events *next_part(fixture *self) {
    assert_true(znear_watcher_next(self->watcher, &self->events));
    return &self->events;
}

static void expect_quiet(fixture *self) {
    assert_false(znear_watcher_next(self->watcher, &self->events));
}

/* Returns the size of its first answer. */
static size_t open_and_sync(fixture *self, uint64_t id, znear_watch_query query) {
    assert_ok(znear_watcher_add(self->watcher, id, self->index, &query));
    size_t members = 0;
    do members += next_part(self)->rows.count;
    while (!self->events.synced);
    return members;
}

static void expect_event(fixture *self, size_t row, znear_event_kind kind, uint64_t id, znear_cause cause) {
    assert_true(row < self->events.rows.count);
    assert_int_equal(self->events.kinds[row], kind);
    assert_int_equal(self->events.rows.ids[row], id);
    assert_int_equal(self->events.causes[row], cause);
}

/* Ids from 0, along the first axis. */
static void put_line(znear_index *index, size_t count, double y, int64_t ttl_ms) {
    double *points = calloc(2 * count, sizeof *points);
    uint64_t *ids = calloc(count, sizeof *ids);
    for (size_t i = 0; i < count; i++) {
        ids[i] = i;
        points[2 * i] = (double)i;
        points[2 * i + 1] = y;
    }
    assert_ok(write_one(index, (znear_change){ZNEAR_PUT, count, {ids}, points, .ttl_ms = ttl_ms}));
    free(points);
    free(ids);
}

static void an_exit_from_the_nearest_says_why(void **state) {
    fixture *self = *state;
    znear_column busy = {TEXT("busy"), ZNEAR_INT, &(int64_t){1}};
    put_line(self->index, 10, 0, 0);
    assert_ok(write_one(self->index, (znear_change){ZNEAR_UPDATE, 1, {&(uint64_t){9}}, .columns = &busy, 1}));
    open_and_sync(self, 1, (znear_watch_query){.point = POINT(0, 0), .k = 2, .where = WHERE("busy is null")});

    const struct {
        znear_change change;
        uint64_t leaver, newcomer;
        znear_cause cause;
    } steps[] = {
        {{ZNEAR_PUT, 1, {&(uint64_t){20}}, POINT(0.5, 0)}, 1, 20, ZNEAR_DISPLACED},
        {{ZNEAR_PUT, 1, {&(uint64_t){20}}, POINT(50, 0)}, 20, 1, ZNEAR_MOVED},
        {{ZNEAR_UPDATE, 1, {&(uint64_t){0}}, .columns = &busy, 1}, 0, 2, ZNEAR_CHANGED},
        {{ZNEAR_DELETE, 1, {&(uint64_t){1}}}, 1, 3, ZNEAR_DELETED},
        {{ZNEAR_UPDATE, 1, {&(uint64_t){2}}, .ttl_ms = 5}, 2, 4, ZNEAR_EXPIRED},
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_ok(write_one(self->index, steps[i].change));
        self->now += 5;
        assert_true(znear_watcher_wait(self->watcher, 0));
        assert_int_equal(next_part(self)->rows.count, 2);
        expect_event(self, 0, ZNEAR_EXIT, steps[i].leaver, steps[i].cause);
        expect_event(self, 1, ZNEAR_ENTER, steps[i].newcomer, ZNEAR_NO_CAUSE);
    }
    assert_ok(znear_put(self->index, 4, POINT(4.9, 0))); /* Out of the watch's ball, and still the second. */
    assert_false(znear_watcher_wait(self->watcher, 1));
}

static void a_large_write_comes_in_pieces_that_say_so(void **state) {
    enum { COUNT = 30000 };

    fixture *self = *state;
    open_and_sync(self, 1, (znear_watch_query){0});
    put_line(self->index, COUNT, 0, 100);
    for (int turn = 0; turn < 2; turn++) {
        size_t pieces = 0;
        for (size_t rows = 0; rows < COUNT; pieces++) {
            rows += next_part(self)->rows.count;
            assert_int_equal(self->events.partial, rows < COUNT);
            assert_int_equal(self->events.causes[0], turn == 0 ? ZNEAR_NO_CAUSE : ZNEAR_EXPIRED);
        }
        assert_true(pieces > 1);
        expect_quiet(self);
        self->now += 100;
        assert_int_equal(znear_takes_long(self->index, NULL), turn == 0);
        znear_advance(self->index);
    }
}

static void unread_events_follow_fields_that_come_and_widen(void **state) {
    fixture *self = *state;
    znear_column columns[] = {{TEXT("load"), ZNEAR_INT, &(int64_t){3}},
                              {TEXT("load"), ZNEAR_DOUBLE, .doubles = POINT(2.5)},
                              {TEXT("tag"), ZNEAR_TEXT, .texts = (znear_text[]){TEXT("a text past seven bytes")}}};
    znear_change changes[] = {{ZNEAR_PUT, 1, {&(uint64_t){1}}, POINT(0, 0), columns, 1},
                              {ZNEAR_PUT, 1, {&(uint64_t){2}}, POINT(0, 0), columns + 1, 2}};
    assert_ok(write_one(self->index, changes[0]));
    znear_watch_query query = {.where = WHERE("load > 2"), .select.all_fields = true};
    assert_ok(znear_watcher_add(self->watcher, 1, self->index, &query));
    assert_ok(write_one(self->index, changes[1]));
    assert_int_equal(next_part(self)->rows.column_count, 1);
    assert_int_equal(self->events.rows.columns[0].ints[0], 3);
    assert_int_equal(next_part(self)->rows.column_count, 2);
    assert_near(self->events.rows.columns[0].doubles[0], 2.5, 0);
    assert_int_equal(self->events.rows.columns[1].texts[0].size, columns[2].texts[0].size);
}

static void a_slow_reader_loses_its_watch_and_not_the_write(void **state) {
    fixture *self = *state;
    open_and_sync(self, 1, (znear_watch_query){.moves = true, .select.points = true});
    open_and_sync(self, 2, (znear_watch_query){.point = POINT(0, 0), .k = 1});
    for (int round = 0; round < 20; round++) put_line(self->index, 10000, round, 0);
    assert_int_equal(next_part(self)->watch + next_part(self)->watch, 3);
    expect_quiet(self);
    assert_false(znear_watcher_has(self->watcher, 1));
    assert_true(znear_watcher_has(self->watcher, 2));
    znear_advance(self->index);
    assert_true(znear_watcher_describe(self->watcher).backlog < 1000);
    assert_int_equal(open_and_sync(self, 1, (znear_watch_query){0}), 10000);
}

static void shedding_ends_the_watches_that_hold_memory(void **state) {
    fixture *self = *state;
    put_line(self->index, 20000, 0, 0);
    open_and_sync(self, 1, (znear_watch_query){.point = POINT(0, 0), .k = 1});
    assert_ok(znear_watcher_add(self->watcher, 2, self->index, &(znear_watch_query){0}));
    put_line(self->index, 20000, 1, 0);
    znear_watcher_shed(self->watcher, 0, 1000);
    assert_int_equal(next_part(self)->ending, ZNEAR_ELIMIT);
    assert_contains(znear_error(), "behind");
    assert_int_equal(self->events.watch, 2);
    assert_false(znear_measure(self->index).has_snapshots);
    expect_quiet(self);
}

static void a_watch_ends_with_its_index_or_zone_set(void **state) {
    fixture *self = *state;
    znear_index *zones = new_index((znear_config){.dimension = 2, .zones = true});
    open_and_sync(self, 1, (znear_watch_query){.zones = zones});
    open_and_sync(self, 2, (znear_watch_query){0});
    znear_index_free(zones);
    assert_true(znear_watcher_wait(self->watcher, 0));
    assert_int_equal(next_part(self)->ending, ZNEAR_ESTOPPED);
    assert_int_equal(self->events.watch, 1);
    znear_index_free(self->index);
    self->index = NULL;
    assert_true(znear_watcher_wait(self->watcher, 0));
    assert_int_equal(next_part(self)->ending, ZNEAR_ESTOPPED);
    assert_int_equal(znear_watcher_describe(self->watcher).watches, 0);
}

static void setting_the_clock_back_makes_no_false_event(void **state) {
    fixture *self = *state;
    put_line(self->index, 2, 0, 50);
    put_line(self->index, 1, 0, 5);
    open_and_sync(self, 1, (znear_watch_query){.moves = true});
    assert_ok(znear_rewind(self->index, self->now + 10, self->now - 10000));
    self->now -= 10000;
    assert_int_equal(next_part(self)->rows.count, 1);
    expect_event(self, 0, ZNEAR_EXIT, 0, ZNEAR_EXPIRED);
    self->now += 39;
    assert_false(znear_watcher_wait(self->watcher, 0));
    self->now += 1;
    assert_true(znear_watcher_wait(self->watcher, 0));
    next_part(self);
    expect_event(self, 0, ZNEAR_EXIT, 1, ZNEAR_EXPIRED);
}

typedef struct stalling_clock {
    int64_t now;
    znear_index *zones; /* if set, a second passes just after the next reading, and then this gets a zone */
} stalling_clock;

static int64_t read_and_stall(void *context) {
    stalling_clock *self = context;
    int64_t read = self->now;
    znear_index *zones = self->zones;
    if (zones == NULL) return read;
    self->zones = NULL;
    self->now += 1000;
    znear_regions ball = {ZNEAR_BALL, 1, POINT(0, 0), &(double){1}};
    assert_ok(write_one(zones, (znear_change){ZNEAR_PUT, 1, {&(uint64_t){0}}, .regions = ball}));
    return read;
}

static void a_new_zone_takes_in_no_point_that_had_expired(void **state) {
    fixture *self = *state;
    stalling_clock clock = {self->now};
    znear_index *points = new_index((znear_config){.dimension = 2, .clock = read_and_stall, .clock_context = &clock});
    znear_index *zones = new_index((znear_config){.dimension = 2, .zones = true});
    put_line(points, 1, 0, 500);
    assert_ok(znear_watcher_add(self->watcher, 1, points, &(znear_watch_query){.zones = zones}));
    while (!next_part(self)->synced) continue;
    clock.zones = zones;
    znear_advance(points);
    assert_null(clock.zones);
    expect_quiet(self);
    znear_index_free(points);
    znear_index_free(zones);
}

/* Two zone sets change in turn while the points expire one by one, and the watches hear of it all at once. */
static void zone_changes_and_expiry_keep_their_order(void **state) {
    enum { COUNT = 6 };

    fixture *self = *state;
    znear_config config = {.dimension = 2, .zones = true, .clock = read_fake_clock, .clock_context = &self->now};
    znear_index *sets[] = {new_index(config), new_index(config)};
    for (uint64_t id = 0; id < COUNT; id++)
        assert_ok(write_one(self->index, (znear_change){ZNEAR_PUT, 1, {&id}, POINT(0, 0), .ttl_ms = 10 * (id + 1)}));
    for (size_t i = 0; i < COUNT_OF(sets); i++) open_and_sync(self, i, (znear_watch_query){.zones = sets[i]});
    znear_regions ball = {ZNEAR_BALL, 1, POINT(0, 0), &(double){1}};
    for (uint64_t zone = 0; zone < COUNT; zone++) {
        assert_ok(write_one(sets[zone % 2], (znear_change){ZNEAR_PUT, 1, {&zone}, .regions = ball}));
        self->now += 10;
    }
    znear_advance(self->index);

    int enters[COUNT][COUNT] = {0}, exits[COUNT][COUNT] = {0};
    while (znear_watcher_next(self->watcher, &self->events)) {
        const znear_events *part = &self->events;
        for (size_t row = 0; row < part->rows.count; row++)
            (part->kinds[row] == ZNEAR_ENTER ? enters : exits)[part->zones.numbers[row]][part->rows.ids[row]]++;
    }
    for (int zone = 0; zone < COUNT; zone++) {
        for (int id = 0; id < COUNT; id++) {
            assert_int_equal(enters[zone][id], id >= zone);
            assert_int_equal(exits[zone][id], id >= zone);
        }
    }
    for (size_t i = 0; i < COUNT_OF(sets); i++) znear_index_free(sets[i]);
}

/* The first answer takes no snapshot, and so has not scanned one. */
static void a_watch_of_named_ids_looks_them_up(void **state) {
    fixture *self = *state;
    put_line(self->index, 100, 0, 0);
    assert_ok(znear_watcher_add(self->watcher, 1, self->index, &(znear_watch_query){.where = WHERE("id in (7, 500)")}));
    assert_false(znear_measure(self->index).has_snapshots);
    assert_true(next_part(self)->synced);
    expect_event(self, 0, ZNEAR_ENTER, 7, ZNEAR_NO_CAUSE);
    put_line(self->index, 1000, 0, 0);
    assert_int_equal(next_part(self)->rows.count, 1);
    expect_event(self, 0, ZNEAR_ENTER, 500, ZNEAR_NO_CAUSE);
}

static void an_unread_first_answer_counts_towards_the_watchers_memory(void **state) {
    enum { ZONES = 2000 };

    fixture *self = *state;
    znear_index *zones = new_index((znear_config){.dimension = 2, .zones = true});
    for (uint64_t id = 0; id < ZONES; id++) {
        znear_regions ball = {ZNEAR_BALL, 1, (double[]){(double)id, 0}, &(double){0.25}};
        assert_ok(write_one(zones, (znear_change){ZNEAR_PUT, 1, {&id}, .row_regions = &ball}));
    }
    open_and_sync(self, 1, (znear_watch_query){.zones = zones});
    size_t before = znear_watcher_describe(self->watcher).bytes;
    assert_ok(znear_watcher_add(self->watcher, 2, self->index, &(znear_watch_query){.zones = zones}));
    assert_true(znear_watcher_describe(self->watcher).bytes > before + ZONES * sizeof(void *));
    assert_true(znear_watcher_remove(self->watcher, 2));
    assert_int_equal(znear_watcher_describe(self->watcher).bytes, before);
    znear_index_free(zones);
}

static void a_reported_origin_gives_each_place_of_its_point(void **state) {
    fixture *self = *state;
    znear_watch_query query = {
        .near_id = {&(uint64_t){3}}, .k = 1, .select.points = true, .origin = ZNEAR_ORIGIN_REPORTED};
    put_line(self->index, 10, 0, 0);
    assert_int_equal(open_and_sync(self, 1, query), 1);
    put_line(self->index, 10, 5, 100);
    self->now += 200;
    znear_advance(self->index);
    assert_true(next_part(self)->synced);
    assert_int_equal(self->events.rows.count, 1);
    assert_true(self->events.rows.points[1] == 5);
    assert_true(next_part(self)->synced);
    assert_int_equal(self->events.rows.count, 0);
    expect_quiet(self);
}

static void a_given_origin_moves_only_when_told(void **state) {
    fixture *self = *state;
    put_line(self->index, 10, 0, 0);
    znear_watch_query query = {.near_id = {&(uint64_t){3}}, .k = 2, .origin = ZNEAR_ORIGIN_GIVEN};
    assert_int_equal(open_and_sync(self, 1, query), 0);
    assert_ok(znear_watcher_move(self->watcher, 1, self->index, (double[]){2.9, 0}));
    assert_ok(znear_watcher_move(self->watcher, 1, self->index, (double[]){4.4, 0}));
    assert_true(next_part(self)->synced);
    expect_event(self, 0, ZNEAR_ENTER, 2, ZNEAR_NO_CAUSE);
    expect_event(self, 1, ZNEAR_ENTER, 4, ZNEAR_NO_CAUSE);
    assert_true(next_part(self)->synced);
    expect_event(self, 0, ZNEAR_EXIT, 2, ZNEAR_DISPLACED);
    expect_event(self, 1, ZNEAR_ENTER, 5, ZNEAR_NO_CAUSE);
    expect_event(self, 2, ZNEAR_MOVE, 4, ZNEAR_DISPLACED);
    assert_ok(write_one(self->index, (znear_change){ZNEAR_DELETE, 1, {&(uint64_t){3}}}));
    expect_quiet(self);
    open_and_sync(self, 2, (znear_watch_query){0});
    assert_int_equal(znear_watcher_move(self->watcher, 2, self->index, NULL), ZNEAR_EINVAL);
}

static void wrong_queries_are_refused(void **state) {
    fixture *self = *state;
    znear_index *globe = new_index((znear_config){.metric = ZNEAR_GEO, .zones = true});
    znear_index *points = new_index((znear_config){.dimension = 2});

    const struct {
        znear_watch_query query;
        const char *words;
    } wrong[] = {
        {{.point = POINT(0, 0)}, "needs k"},
        {{.k = 3}, "need a point"},
        {{.point = POINT(NAN, 0), .k = 1}, "coordinate 0"},
        {{.point = POINT(0, 0), .k = ZNEAR_MAX_WATCHED_K + 1}, "at most"},
        {{.point = POINT(0, 0), .k = 1, .zones = globe}, "just one"},
        {{.near_id.texts = (znear_text[]){TEXT("van")}, .k = 1}, "id"},
        {{.region = {ZNEAR_BALL, 2, POINT(0, 0, 1, 1), POINT(1, 1)}}, "one region"},
        {{.region = {ZNEAR_BALL, 1, POINT(0, 0), POINT(1), .eps = 0.1}}, "no eps"},
        {{.where = WHERE("colour = 1")}, "colour"},
        {{.zones = globe}, "metric and dimension"},
        {{.zones = points}, "not a zone set"},
        {{.zones = self->index}, "not a zone set"},
    };

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_not_equal(znear_watcher_add(self->watcher, 1, self->index, &wrong[i].query), ZNEAR_OK);
        assert_contains(znear_error(), wrong[i].words);
    }
    expect_quiet(self);
    open_and_sync(self, 1, (znear_watch_query){0});
    assert_refused(znear_watcher_add(self->watcher, 1, self->index, &(znear_watch_query){0}), ZNEAR_EINVAL, "this id");
    znear_index_free(globe);
    znear_index_free(points);
}

/* ---- Threads ---- */

enum { MOVERS = 200, ROUNDS = 4000 };

typedef struct writer {
    znear_index *index;
    bool writes_zones;
    atomic_int *running;
} writer;

static void *write_at_random(void *context) {
    const writer *self = context;
    const double radius = 0.3;
    randomness random = {self->writes_zones};
    for (int round = 0; round < ROUNDS; round++) {
        double point[2] = {random_between(&random, 0, 1), random_between(&random, 0, 1)};
        znear_change change = {ZNEAR_PUT, 1, {&(uint64_t){self->writes_zones ? 0 : random_below(&random, MOVERS)}}};
        if (self->writes_zones)
            change.regions = (znear_regions){ZNEAR_BALL, 1, point, &radius};
        else
            change.points = point;
        if (write_one(self->index, change) != ZNEAR_OK) abort();
    }
    --*self->running;
    return NULL;
}

static void a_reader_keeps_up_while_points_and_zones_are_written(void **state) {
    fixture *self = *state;
    znear_watcher *watcher;
    assert_ok(znear_watcher_new(NULL, &watcher));
    atomic_int running = 2;
    writer writers[] = {{self->index, false, &running},
                        {new_index((znear_config){.dimension = 2, .zones = true}), true, &running}};
    znear_watch_query query = {.zones = writers[1].index};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, write_at_random, &writers[i]);
    assert_ok(znear_watcher_add(watcher, 0, self->index, &query));
    bool inside[MOVERS] = {0};
    size_t members = 0;
    for (bool is_last = false; !is_last;) {
        is_last = running == 0;
        if (!znear_watcher_remove(watcher, 1)) assert_ok(znear_watcher_add(watcher, 1, self->index, &query));
        if (is_last) znear_advance(self->index);
        znear_watcher_wait(watcher, 1);
        for (znear_events events; znear_watcher_next(watcher, &events);) {
            for (size_t row = 0; events.watch == 0 && row < events.rows.count; row++) {
                inside[events.rows.ids[row]] ^= true;
                assert_int_equal(inside[events.rows.ids[row]], events.kinds[row] == ZNEAR_ENTER);
                members += events.kinds[row] == ZNEAR_ENTER ? 1 : (size_t)-1;
            }
        }
    }
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    assert_true(members > 0);
    assert_int_equal(open_and_sync(self, 1, query), members);
    znear_watcher_free(watcher);
    znear_index_free(writers[1].index);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_exit_from_the_nearest_says_why),
        TEST(a_large_write_comes_in_pieces_that_say_so),
        TEST(unread_events_follow_fields_that_come_and_widen),
        TEST(a_slow_reader_loses_its_watch_and_not_the_write),
        TEST(shedding_ends_the_watches_that_hold_memory),
        TEST(a_watch_ends_with_its_index_or_zone_set),
        TEST(setting_the_clock_back_makes_no_false_event),
        TEST(a_new_zone_takes_in_no_point_that_had_expired),
        TEST(zone_changes_and_expiry_keep_their_order),
        TEST(a_watch_of_named_ids_looks_them_up),
        TEST(an_unread_first_answer_counts_towards_the_watchers_memory),
        TEST(a_reported_origin_gives_each_place_of_its_point),
        TEST(a_given_origin_moves_only_when_told),
        TEST(wrong_queries_are_refused),
        TEST(a_reader_keeps_up_while_points_and_zones_are_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
