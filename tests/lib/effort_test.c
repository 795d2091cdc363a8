/* Promises about work and memory, judged by counters and never by time; and that all kernels give the same bits. */
#include "support/oracle.h"

enum { POINTS = 200000, QUERIES = 1000 };

static double points[POINTS * 16], queries[QUERIES * 16];
static znear_results results;

static znear_index *scattered(oracle_space space, scatter scatter, size_t count, znear_config config,
                              znear_change change) {
    randomness random = {7};
    for (size_t i = 0; i < count; i++) scatter_point(scatter, &space, &random, i, points + i * space.dimension);
    for (size_t i = 0; i < QUERIES; i++) scatter_point(scatter, &space, &random, i, queries + i * space.dimension);
    config.dimension = space.dimension;
    config.metric = space.metric;
    config.p = space.p;
    znear_index *index = new_index(config);
    change.count = count;
    change.points = points;
    assert_ok(write_one(index, change));
    return index;
}

static znear_index *plain(void) {
    return scattered((oracle_space){ZNEAR_L2, 0, 3}, SCATTER_UNIFORM, POINTS, (znear_config){0}, (znear_change){0});
}

static double blocks_per_query(znear_index *index, znear_query query) {
    assert_ok(znear_nearest(znear_live(index), &query, queries, QUERIES, &results));
    return (double)results.blocks_examined / QUERIES;
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

/* Each point lies outside the cell of all before it, or all after it, which makes the deepest lists. */
CASE(points_at_every_scale_in_order_leave_few_lanes) {
    for (int turn = 0; turn < 8; turn++) {
        set_context("turn %d", turn);
        int dimension = 1 + turn % 2;
        znear_index *index = new_index((znear_config){.dimension = dimension});
        size_t count = 0;
        for (int step = 0; step < 1560 * 2; step++)
            for (int copy = 0; copy < (turn / 4 == 0 ? 1 : 20); copy++, count++) {
                int scale = (turn / 2 % 2 == 0 ? step : 3119 - step) / 2 - 1070;
                assert_ok(znear_put(index, count,
                                    POINT(ldexp(1 + step % 2 / 2.0 + copy / 64.0, scale), ldexp(step % 2, scale))));
            }
        assert_ok(znear_check(index));
        assert_ok(write_one(index, (znear_change){.count = 1, .points = POINT(1, 1), .ttl_ms = 100000}));
        assert_ok(znear_check(index));
        assert_ok(write_one(index,
                            (znear_change){ZNEAR_DELETE_WHERE, .regions = {ZNEAR_BALL, 1, POINT(0, 0), POINT(1e149)}}));
        assert_int_equal(info_of(index).stored, 0);
        znear_index_free(index);
    }
}

CASE(an_array_prunes_a_far_minkowski_search) {
    enum { COUNT = 20000, K = 10 };

    oracle_space space = {ZNEAR_MINKOWSKI, 3, 3};
    znear_index *index = scattered(space, SCATTER_UNIFORM, COUNT, (znear_config){.kind = "array"}, (znear_change){0});
    assert_ok(znear_settle(index));
    for (size_t query = 0; query < 8; query++) {
        double far[3];
        for (size_t axis = 0; axis < 3; axis++)
            far[axis] = points[axis] + 1e4 * sin((double)(query * 3 + axis) + 1) * fabs(points[0] - points[3]);
        assert_ok(znear_nearest(znear_live(index), &(znear_query){K}, far, 1, &results));
        expect(results.points_examined < COUNT / 5, "it examined %zu points", (size_t)results.points_examined);
        double last = results.distances[K - 1] * (1 - 1e-12);
        size_t nearer = 0;
        for (size_t i = 0; i < COUNT; i++) nearer += oracle_distance(&space, far, points + 3 * i) < last;
        assert_int_equal(nearer, K - 1);
    }
    znear_index_free(index);
}

CASE(outliers_offsets_and_scale_cost_no_pruning) {
    znear_index *index = plain();
    double usual = blocks_per_query(index, (znear_query){.k = 10});
    assert_true(usual < 16);
    assert_true(blocks_per_query(index, (znear_query){.k = 10, .eps = 1}) < usual * 0.9);
    randomness random = {1};
    for (int i = 0; i < 1000; i++) { /* Each is at a scale of its own, which is the worst case for depth. */
        double far = pow(10, 3 + i * 77 % 1000 * 0.147);
        assert_ok(znear_put(index, POINTS + i,
                            POINT(far * random_between(&random, -1, 1), i % 2 == 0 ? 1 : -far, i % 3 == 0 ? far : -2)));
        if (i != 9 && i != 999) continue;
        double blocks = blocks_per_query(index, (znear_query){.k = 10});
        expect(blocks < usual * (i == 9 ? 1.25 : 2), "%g blocks beside %d outliers, up from %g", blocks, i + 1, usual);
    }
    znear_index_free(index);

    static const double changes[][2] = {{1, 5e9}, {1e-120, 0}, {1e120, 0}, {1e-20, 1e-8}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        znear_index_free(plain());
        for (size_t at = 0; at < 3 * (size_t)POINTS; at++) points[at] = points[at] * changes[i][0] + changes[i][1];
        for (size_t at = 0; at < 3 * (size_t)QUERIES; at++) queries[at] = queries[at] * changes[i][0] + changes[i][1];
        index = new_index((znear_config){.dimension = 3});
        assert_ok(write_one(index, (znear_change){.count = POINTS, .points = points}));
        double blocks = blocks_per_query(index, (znear_query){.k = 10});
        expect(blocks < usual * 1.6, "%g blocks at scale %g, up from %g", blocks, changes[i][0], usual);
        znear_index_free(index);
    }
}

/* Asks singly and in a batch, and compares both with a stream, which works in doubles throughout. Returns the points
 * that a single query examined, on average. */
static double points_per_exact_query(znear_index *index, int dimension, size_t k, size_t count) {
    znear_query query = {.k = k};
    znear_results batch = {0}, streamed = {0};
    uint64_t examined = 0;
    assert_ok(znear_nearest(znear_live(index), &query, queries, count, &batch));
    for (size_t i = 0; i < count; i++) {
        znear_stream *stream;
        assert_ok(znear_stream_nearest(znear_live(index), &query, queries + i * dimension, &stream));
        assert_ok(znear_stream_next(stream, k, &streamed));
        znear_stream_free(stream);
        assert_ok(znear_nearest(znear_live(index), &query, queries + i * dimension, 1, &results));
        assert_true(results.count == k && streamed.count == k);
        assert_memory_equal(results.ids, streamed.ids, k * sizeof(uint64_t));
        assert_memory_equal(results.distances, streamed.distances, k * sizeof(double));
        assert_memory_equal(batch.ids + i * k, streamed.ids, k * sizeof(uint64_t));
        examined += results.points_examined;
    }
    znear_results_release(&batch);
    znear_results_release(&streamed);
    return (double)examined / (double)count;
}

CASE(a_query_far_outside_the_data_reads_as_little_as_one_inside) {
    static const double reaches[] = {2, 100, 1000, 1e6, 1e10, 1e14};
    static const size_t ks[] = {1, 10, 14};
    for (int turn = 0; turn < 4; turn++) {
        int dimension = 2 + turn % 2;
        oracle_space space = {ZNEAR_L2, 0, dimension};
        scatter scatter = turn < 2 ? SCATTER_UNIFORM : SCATTER_CLUSTERS;
        znear_index *index = scattered(space, scatter, POINTS, (znear_config){0}, (znear_change){0});
        double inside[COUNT_OF(ks)], extent = 0;
        for (size_t i = 0; i < COUNT_OF(ks); i++) inside[i] = points_per_exact_query(index, dimension, ks[i], 100);
        for (int i = 0; i < POINTS * dimension; i++) extent = fmax(extent, fabs(points[i] - points[i % dimension]));
        randomness random = {turn};
        for (size_t at = 0; at < COUNT_OF(reaches) * COUNT_OF(ks); at++) {
            double reach = reaches[at / COUNT_OF(ks)];
            size_t which = at % COUNT_OF(ks), count = reach < 1e12 ? 50 : 2;
            set_context("turn %d, %g extents away, k = %zu", turn, reach, ks[which]);
            for (size_t i = 0; i < count * dimension; i++) queries[i] = random_between(&random, -1, 1) * reach * extent;
            double outside = points_per_exact_query(index, dimension, ks[which], count);
            bool distances_tie = reach > 1e12; /* They then round alike over whole regions. */
            if (scatter == SCATTER_UNIFORM && !distances_tie)
                expect(outside < 2 * inside[which], "%g points, against %g inside", outside, inside[which]);
        }
        znear_index_free(index);
    }
}

enum { OUTLIERS = 1000, AMONG = 30000 };

static void put_rows(znear_index *index, size_t first, size_t count, size_t at_once) {
    for (size_t at = first; at < first + count; at += at_once)
        assert_ok(write_one(index, (znear_change){.count = at_once, .points = points + 3 * at}));
}

/* However they arrive, they add only the nodes that hold them to a search, and keep none from pruning. */
CASE(outliers_at_many_scales_cost_few_blocks_in_any_order) {
    znear_index *index =
        scattered((oracle_space){ZNEAR_L2, 0, 3}, SCATTER_UNIFORM, AMONG, (znear_config){0}, (znear_change){0});
    double usual = blocks_per_query(index, (znear_query){.k = 10});
    znear_results alone = results;
    results = (znear_results){0};
    znear_index_free(index);
    randomness random = {2};
    for (int turn = 0; turn < 6; turn++) {
        set_context("turn %d", turn);
        for (int at = 0; at < 3 * OUTLIERS; at++) {
            double far = pow(10, 6 + at / 3 * 77 % OUTLIERS * 0.143);
            points[3 * AMONG + at] = far * random_between(&random, turn < 3 ? -1 : 0.1, 1);
        }
        index = new_index((znear_config){.dimension = 3});
        if (turn % 3 == 0) put_rows(index, 0, AMONG + OUTLIERS, AMONG + OUTLIERS);
        if (turn % 3 == 1) put_rows(index, 0, AMONG, AMONG);
        if (turn % 3 != 0) put_rows(index, AMONG, OUTLIERS, 1);
        if (turn % 3 == 2) put_rows(index, 0, AMONG, 100);
        assert_ok(znear_check(index));
        double blocks = blocks_per_query(index, (znear_query){.k = 10});
        expect(blocks < usual * 2.2, "%g blocks, up from %g", blocks, usual);
        assert_memory_equal(results.distances, alone.distances, sizeof(double) * 10 * QUERIES);

        assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 1}, points + 3 * AMONG, OUTLIERS, &results));
        for (int i = 0; i < OUTLIERS; i++) assert_true(results.distances[i] == 0);
        znear_index_free(index);
    }
    znear_results_release(&alone);
}

CASE(a_rare_filter_reads_little) {
    static int64_t serials[POINTS];
    static znear_text states[POINTS];
    for (int i = 0; i < POINTS; i++) {
        serials[i] = i;
        states[i] = TEXT(i % 20000 == 7 ? "broken down" : i % 2 == 0 ? "free" : "busy");
    }
    znear_column columns[] = {{TEXT("serial"), ZNEAR_INT, serials},
                              {TEXT("plain"), ZNEAR_INT, serials},
                              {TEXT("state"), ZNEAR_TEXT, .texts = states}};
    znear_index *index =
        scattered((oracle_space){ZNEAR_GEO, 0, 2}, SCATTER_UNIFORM, POINTS,
                  (znear_config){.fields = &(znear_field){TEXT("serial"), ZNEAR_INT, true}, .field_count = 1},
                  (znear_change){.columns = columns, .column_count = 3});
    static const char *const filters[] = {"state = 'broken down'", "plain >= 199990",
                                          "serial in (90000, 100000, 110000) and state = 'free'",
                                          "serial > 100000 and serial < 100010"};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 20, .where = WHERE(filters[i])}, queries, 1,
                                &results));
        expect(results.count >= 3 && results.blocks_examined < 100, "%s read %zu blocks", filters[i],
               (size_t)results.blocks_examined);
    }
    assert_ok(znear_total(znear_live(index), &(znear_range){0}, ZNEAR_SUM, TEXT("plain"), &results));
    assert_true(results.columns[0].ints[0] == (int64_t)POINTS * (POINTS - 1) / 2 && results.points_examined == 0);
    znear_index_free(index);
}

CASE(a_snapshot_pins_one_copy_at_most_and_lets_it_go) {
    znear_index *index = plain();
    size_t fresh = info_of(index).bytes;
    znear_stream *stream;
    assert_ok(znear_stream_range(znear_live(index), &(znear_range){0}, &stream));
    for (size_t move = 0; move < 2 * (size_t)POINTS; move++) {
        znear_view *brief = NULL;
        if (move % 10 == 0) assert_ok(znear_snapshot_take(index, &brief));
        assert_ok(znear_put(index, move % POINTS, points + 3 * (move * 7 % POINTS)));
        znear_snapshot_release(brief);
    }
    assert_in_range(znear_stream_footprint(stream).pinned, fresh / 3, fresh);
    assert_true(info_of(index).bytes < 5 * fresh / 2);
    znear_stream_free(stream);

    assert_ok(write_one(index, (znear_change){ZNEAR_DELETE_WHERE, .where = WHERE("id >= 1000")}));
    assert_ok(znear_tidy(index, 0, 1, NULL));
    assert_true(info_of(index).stored == 1000 && info_of(index).bytes < fresh / 20);
    assert_ok(znear_check(index));
    znear_index_free(index);
}

static bool say_stop(void *times) {
    return ++*(int *)times % 2 == 1;
}

CASE(a_watch_stops_a_search_and_a_stream_goes_on) {
    znear_index *index = plain();
    int times = 0;
    znear_query query = {.k = 10, .watch = {say_stop, &times}};
    assert_int_equal(znear_nearest(znear_live(index), &query, queries, QUERIES, &results), ZNEAR_ESTOPPED);
    znear_stream *stream;
    assert_ok(znear_stream_nearest(znear_live(index), &query, queries, &stream));
    size_t rows = 0;
    for (double last = 0; !results.end; rows += results.count) {
        if (znear_stream_next(stream, POINTS, &results) != ZNEAR_ESTOPPED && results.count > 0) {
            assert_true(results.distances[0] >= last);
            last = results.distances[results.count - 1];
        }
    }
    assert_true(rows == POINTS && times > 10);
    znear_stream_free(stream);
    znear_index_free(index);
}

/* Asks the processor, and not the library, so that a library that wrongly refuses a kernel fails the test. */
static bool processor_runs(const char *kernel) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    if (strcmp(kernel, "avx2") == 0) return avx2;
    if (strcmp(kernel, "avx512") == 0)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
    return strcmp(kernel, "baseline") == 0;
}

static znear_index *scattered_with(const char *kernel, oracle_space space, scatter scatter) {
    setenv("ZNEAR_KERNEL", kernel, true);
    znear_index *index = scattered(space, scatter, 20000, (znear_config){0}, (znear_change){0});
    unsetenv("ZNEAR_KERNEL");
    assert_string_equal(info_of(index).kernel, kernel);
    return index;
}

/* The baseline answers a batch, which is reordered and staggered. The kernel answers the same queries one by one. */
static void compare_with_baseline(const char *kernel) {
    static const oracle_space spaces[] = {
        {ZNEAR_GEO, 0, 2}, {ZNEAR_L2, 0, 3}, {ZNEAR_COSINE, 0, 5}, {ZNEAR_MINKOWSKI, 2.5, 4}, {ZNEAR_L1, 0, 9}};
    if (!processor_runs(kernel)) skip();
    for (size_t i = 0; i < 2 * COUNT_OF(spaces); i++) {
        const oracle_space *space = &spaces[i / 2];
        scatter scatter = i % 2 == 0 ? SCATTER_UNIFORM : SCATTER_CLUSTERS;
        znear_results first = {0};
        znear_index *index = scattered_with("baseline", *space, scatter);
        assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 10}, queries, QUERIES, &first));
        znear_index_free(index);

        index = scattered_with(kernel, *space, scatter);
        for (size_t query = 0; query < QUERIES; query++) {
            assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 10}, queries + query * space->dimension, 1,
                                    &results));
            assert_memory_equal(results.ids, first.ids + 10 * query, 10 * sizeof(uint64_t));
            assert_memory_equal(results.distances, first.distances + 10 * query, 10 * sizeof(double));
        }
        znear_index_free(index);
        znear_results_release(&first);
    }
}

CASE(a_batch_gives_the_same_bits_as_its_queries_alone) {
    compare_with_baseline("baseline");
}

CASE(avx2_gives_the_same_bits_as_the_baseline) {
    compare_with_baseline("avx2");
}

CASE(avx512_gives_the_same_bits_as_the_baseline) {
    compare_with_baseline("avx512");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(points_at_every_scale_in_order_leave_few_lanes),
        cmocka_unit_test(an_array_prunes_a_far_minkowski_search),
        cmocka_unit_test(outliers_offsets_and_scale_cost_no_pruning),
        cmocka_unit_test(outliers_at_many_scales_cost_few_blocks_in_any_order),
        cmocka_unit_test(a_query_far_outside_the_data_reads_as_little_as_one_inside),
        cmocka_unit_test(a_rare_filter_reads_little),
        cmocka_unit_test(a_snapshot_pins_one_copy_at_most_and_lets_it_go),
        cmocka_unit_test(a_watch_stops_a_search_and_a_stream_goes_on),
        cmocka_unit_test(a_batch_gives_the_same_bits_as_its_queries_alone),
        cmocka_unit_test(avx2_gives_the_same_bits_as_the_baseline),
        cmocka_unit_test(avx512_gives_the_same_bits_as_the_baseline),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
