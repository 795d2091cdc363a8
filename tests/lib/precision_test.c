/* Vectors are exact for the values given: they are stored as floats until a write needs doubles. */
#include "lib/history.h"
#include "support/scarcity.h"
#include "znear_host.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { DIMENSION = 20, K = 10 };

static const double TENTHS[2 * DIMENSION] = {0.1, 0.2, [DIMENSION] = 0.3, 0.4};

static znear_results results;

static bool stores_doubles(znear_index *index) {
    return info_of(index).config.stores_doubles;
}

static double *draw_values(size_t count, double offset, uint64_t seed) {
    randomness random = {seed};
    double *values = calloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = offset + random_between(&random, -1, 1);
    return values;
}

static double *draw_floats(size_t count, uint64_t seed) {
    double *values = draw_values(count, 0, seed);
    for (size_t i = 0; i < count; i++) values[i] = round(values[i] * 0x1p22) * 0x1p-22;
    return values;
}

/* Counts the results that are among the true K nearest, and requires true distances and coordinates. */
static size_t count_true_neighbours(const oracle_space *space, const double *points, size_t count,
                                    const double *query) {
    size_t dimension = (size_t)space->dimension;
    size_t nearer[K] = {0};
    long double found[K];
    assert_int_equal(results.count, K);
    for (size_t i = 0; i < K; i++) {
        const double *point = points + results.ids[i] * dimension;
        found[i] = oracle_distance(space, query, point);
        assert_true(fabsl(results.distances[i] - found[i]) <= oracle_tolerance(space, found[i]));
        assert_memory_equal(results.points + i * dimension, point, dimension * sizeof *point);
    }
    for (size_t row = 0; row < count; row++) {
        long double distance = oracle_distance(space, query, points + row * dimension);
        for (size_t i = 0; i < K; i++) nearer[i] += distance < found[i];
    }
    size_t hits = 0;
    for (size_t i = 0; i < K; i++) hits += nearer[i] < K;
    return hits;
}

static void check_neighbours(const oracle_space *space, double offset, size_t count, size_t query_count) {
    size_t dimension = (size_t)space->dimension;
    double *points = draw_values(count * dimension, offset, 1);
    double *queries = draw_values(query_count * dimension, offset, 2);
    znear_index *index = new_index((znear_config){space->dimension, space->metric, .rebuilds_in_tidy = true});
    assert_ok(write_one(index, (znear_change){.count = count, .points = points}));
    for (int turn = 0; turn < 3; turn++) {
        set_context("metric %d in %zu-D near %g, turn %d", space->metric, dimension, offset, turn);
        if (turn == 1) assert_ok(znear_settle(index));
        znear_query query = {K, .select.points = true, .recall = turn == 2 ? 0.95 : 0};
        size_t hits = 0;
        for (const double *from = queries; from != queries + query_count * dimension; from += dimension) {
            assert_ok(znear_nearest(znear_live(index), &query, from, 1, &results));
            hits += count_true_neighbours(space, points, count, from);
        }
        expect(hits >= query_count * (turn == 2 ? K - 1 : K), "%zu of the neighbours are right", hits);
    }
    znear_index_free(index);
    free(points);
    free(queries);
}

CASE(points_far_from_the_origin_have_their_true_neighbours) {
    check_neighbours(&(oracle_space){ZNEAR_L2, 0, DIMENSION}, 1e7, 3000, 30);
    check_neighbours(&(oracle_space){ZNEAR_L2, 0, DIMENSION}, 1e12, 3000, 30);
    check_neighbours(&(oracle_space){ZNEAR_COSINE, 0, DIMENSION}, 1e5, 3000, 30);
}

CASE(the_longest_vectors_are_kept_as_doubles) {
    check_neighbours(&(oracle_space){ZNEAR_L2, 0, ZNEAR_MAX_DIMENSION}, 1e7, 70, 3);
    check_neighbours(&(oracle_space){ZNEAR_COSINE, 0, ZNEAR_MAX_DIMENSION - 1}, 0, 70, 3);
}

CASE(a_distance_has_the_same_bits_in_floats_in_doubles_and_in_every_kernel) {
    enum { COUNT = 40, LENGTH = 37 };

    static const char *const kernels[] = {"baseline", "avx2", "avx512"};
    double *points = draw_floats((size_t)COUNT * LENGTH, 3);
    double query[LENGTH];
    for (int axis = 0; axis < LENGTH; axis++) query[axis] = points[axis] + 1e-9; /* Rounded, it would be at 0. */
    for (int cosine = 0; cosine < 2; cosine++) {
        double first[COUNT];
        for (size_t turn = 0; turn < 2 * COUNT_OF(kernels); turn++) {
            znear_config config = {LENGTH, cosine ? ZNEAR_COSINE : ZNEAR_L2, .stores_doubles = turn % 2};
            znear_index *index;
            setenv("ZNEAR_KERNEL", kernels[turn / 2], true);
            if (znear_index_new(&config, &index) != ZNEAR_OK) continue;
            assert_ok(write_one(index, (znear_change){.count = COUNT, .points = points}));
            assert_int_equal(stores_doubles(index), turn % 2);
            assert_ok(znear_nearest(znear_live(index), &(znear_query){COUNT}, query, 1, &results));
            if (turn == 0) memcpy(first, results.distances, sizeof first);
            assert_memory_equal(results.distances, first, sizeof first);
            assert_true(first[0] > 0);
            znear_index_free(index);
        }
    }
    unsetenv("ZNEAR_KERNEL");
    free(points);
}

CASE(a_box_is_rounded_only_in_single_precision) {
    double corner[DIMENSION] = {0.1};
    double point[DIMENSION] = {0.1F};
    for (znear_precision precision = 0; precision <= ZNEAR_SINGLE_PRECISION; precision++) {
        znear_index *index = new_index((znear_config){DIMENSION, .precision = precision});
        assert_ok(znear_put(index, 1, point));
        znear_range box = {{ZNEAR_BOX, 1, .lows = corner, .highs = corner}};
        assert_ok(znear_total(znear_live(index), &box, ZNEAR_COUNT, TEXT(""), &results));
        assert_int_equal(results.counts[0], precision == ZNEAR_SINGLE_PRECISION);
        assert_ok(znear_put(index, 2, corner));
        assert_int_equal(stores_doubles(index), precision == ZNEAR_DOUBLE_PRECISION);
        znear_index_free(index);
    }
    znear_index *index;
    assert_refused(znear_index_new(&(znear_config){DIMENSION, .precision = 2}, &index), ZNEAR_EINVAL, "no precision");
}

static bool stop_at_last(void *calls_left) {
    return --*(int *)calls_left < 0;
}

CASE(only_a_row_that_applies_widens) {
    double *points = draw_floats((size_t)200 * DIMENSION, 4);
    znear_index *index = new_index((znear_config){DIMENSION});
    assert_ok(write_one(index, (znear_change){.count = 200, .points = points}));
    znear_column label = {TEXT("label"), ZNEAR_INT, (int64_t[]){1, 2}};
    znear_change skipped = {.count = 2, .ids = {(uint64_t[]){0, 1}}, .points = TENTHS, &label, 1, .if_absent = true};
    znear_change missing = {ZNEAR_UPDATE, 1, {(uint64_t[]){777}}, TENTHS};
    znear_change widening = {.count = 2, .ids = {(uint64_t[]){0, 200}}, .points = TENTHS, .if_absent = true};
    znear_change wrong = {ZNEAR_DELETE_WHERE, .where = WHERE("unknown = 1")};
    znear_batch batch = {(znear_change[]){{ZNEAR_DELETE, 1, {(uint64_t[]){5}}}, widening}, 2};
    assert_ok(write_one(index, skipped));
    assert_ok(write_one(index, missing));
    assert_refused(znear_write(index, &(znear_batch){(znear_change[]){widening, wrong}, 2}, NULL), ZNEAR_EINVAL,
                   "unknown");
    assert_false(stores_doubles(index));

    bool known;
    znear_outcome outcome = {0};
    assert_true(znear_takes_long(index, &batch) && znear_estimate(index, &batch).widening_bytes > 0);
    assert_ok(znear_preview(index, &batch, &outcome, &known));
    assert_false(known);
    znear_forget(index);
    assert_ok(znear_prepare(index, &batch, &outcome));
    assert_true(stores_doubles(index));
    znear_abort(index);
    znear_forget(index);

    int calls_left;
    batch.watch = (znear_watch){stop_at_last, &calls_left};
    znear_status status = ZNEAR_ESTOPPED;
    for (int calls = 0; status == ZNEAR_ESTOPPED; calls++) {
        assert_true(!stores_doubles(index) && info_of(index).stored == 200 && info_of(index).config.next_id == 200);
        assert_ok(znear_check(index));
        calls_left = calls;
        status = znear_write(index, &batch, &outcome);
    }
    assert_true(status == ZNEAR_OK && stores_doubles(index) && outcome.applied == 2 && outcome.skipped == 1);
    assert_ok(znear_delete(index, 200, NULL));
    assert_ok(znear_settle(index));
    assert_true(stores_doubles(index) && znear_estimate(index, &batch).widening_bytes == 0);
    znear_index_free(index);
    free(points);
}

static void begin_with_floats(history *history, size_t size, uint64_t seed) {
    history_plan plan = {{ZNEAR_L2, 0, DIMENSION}, SCATTER_OFFSET, size, seed, true, true, true, true, "kmeans",
                         .rebuilds_in_tidy = true};
    history_begin(history, &plan);
    assert_ok(history_write(history, size));
}

static void check_history(history *history) {
    assert_ok(znear_check(history->index));
    history_check_listing(history);
    history_check_get(history);
    history_check_nearest(history);
}

CASE(streams_and_rebuilds_outlive_a_widening) {
    for (uint64_t seed = 0; seed < 2; seed++) {
        history history;
        begin_with_floats(&history, 4000, seed);
        if (seed == 1) assert_ok(znear_settle(history.index));
        assert_ok(history_write(&history, 1000));
        history_tend_stream(&history, &history.streams[0], false);
        while (!info_of(history.index).rebuilding) assert_ok(znear_tidy(history.index, 0, 0, NULL));
        assert_false(stores_doubles(history.index));
        history.draws_floats = false;
        while (!stores_doubles(history.index)) assert_ok(history_write(&history, 50));
        check_history(&history);
        assert_ok(znear_settle(history.index));
        assert_true(stores_doubles(history.index));
        check_history(&history);
        history_end(&history); /* This reads the stream to its end. */
    }
}

static size_t successes_left;
static bool struck;

static znear_status write_in_scarcity(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    scarcity_begin(successes_left);
    znear_status status = znear_write(index, batch, outcome);
    struck = scarcity_end(&successes_left);
    return status;
}

CASE(a_widening_that_finds_no_memory_changes_nothing) {
    long before = live_allocations();
    size_t refusals = 0;
    struck = true;
    for (size_t failing = 0; struck; failing++) {
        set_context("allocation %zu", failing);
        history history;
        begin_with_floats(&history, 300, 7);
        history_tend_stream(&history, &history.streams[0], false);
        history.draws_floats = false;
        history.write = write_in_scarcity;
        successes_left = failing;
        struck = false;
        while (!struck && !stores_doubles(history.index)) {
            znear_status status = history_write(&history, 100);
            assert_true(status == ZNEAR_OK || (status == ZNEAR_ENOMEM && !stores_doubles(history.index)));
            refusals += status != ZNEAR_OK;
        }
        check_history(&history);
        history_end(&history);
        assert_int_equal(live_allocations(), before);
    }
    assert_true(refusals > 5);
}

static int release_results(void **state) {
    znear_results_release(&results);
    return state == NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(points_far_from_the_origin_have_their_true_neighbours),
        cmocka_unit_test(the_longest_vectors_are_kept_as_doubles),
        cmocka_unit_test(a_distance_has_the_same_bits_in_floats_in_doubles_and_in_every_kernel),
        cmocka_unit_test(a_box_is_rounded_only_in_single_precision),
        cmocka_unit_test(only_a_row_that_applies_widens),
        cmocka_unit_test(streams_and_rebuilds_outlive_a_widening),
        cmocka_unit_test(a_widening_that_finds_no_memory_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, release_results);
}
