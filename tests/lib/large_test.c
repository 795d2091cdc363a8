/* Indexes that outgrow the cache take paths of their own, and so do crowds of ties. */
#include "support/oracle.h"

enum { POINTS = 120000, QUERIES = 24, MOST_K = 100 };

static double points[POINTS * 3], queries[QUERIES * 3];
static long double distances[POINTS];
static znear_results results, batch;

static znear_index *loaded(oracle_space space, const char *kind) {
    znear_index *index =
        new_index((znear_config){.dimension = space.dimension, .metric = space.metric, .p = space.p, .kind = kind});
    assert_ok(write_one(index, (znear_change){.count = POINTS, .points = points}));
    assert_ok(znear_settle(index));
    return index;
}

static void scatter_all(oracle_space space, scatter scatter, randomness *random) {
    for (size_t i = 0; i < POINTS; i++) scatter_point(scatter, &space, random, i, points + i * space.dimension);
    for (size_t i = 0; i < QUERIES; i++)
        scatter_point(scatter, &space, random, random_below(random, POINTS), queries + i * space.dimension);
}

/* Its distances are true and in order, and it leaves out nothing nearer than its last or, if short, than the cap. */
static void expect_nearest(oracle_space space, const znear_query *query) {
    for (size_t i = 0; i < results.count; i++) {
        long double truth = distances[results.ids[i]];
        assert_near(results.distances[i], (double)truth, oracle_tolerance(&space, truth));
        assert_true(i == 0 || results.distances[i - 1] < results.distances[i] ||
                    (results.distances[i - 1] == results.distances[i] && results.ids[i - 1] < results.ids[i]));
    }
    assert_true(results.count == query->k || query->capped);
    long double edge = results.count == query->k ? results.distances[results.count - 1] : query->within;
    edge -= oracle_tolerance(&space, edge);
    size_t nearer = 0;
    for (size_t id = 0; id < POINTS; id++) nearer += distances[id] < edge;
    for (size_t i = 0; i < results.count; i++) nearer -= distances[results.ids[i]] < edge;
    assert_int_equal(nearer, 0);
}

static void move_some(znear_index *index, oracle_space space, randomness *random) {
    enum { BATCH = 100 };

    for (int round = 0; round < 50; round++) {
        uint64_t ids[BATCH];
        double places[BATCH * 3];
        size_t size = space.dimension * sizeof(double);
        for (size_t i = 0; i < BATCH; i++) {
            ids[i] = i > 0 && one_in(random, 20) ? ids[i - 1] : random_below(random, POINTS);
            double *place = places + i * space.dimension;
            memcpy(place, points + (i % 2 == 0 ? ids[i] : random_below(random, POINTS)) * space.dimension, size);
            place[0] *= 1 - 1e-5 * (double)random_below(random, 3);
            memcpy(points + ids[i] * space.dimension, place, size);
        }
        if (round % 5 == 0) assert_ok(write_one(index, (znear_change){ZNEAR_DELETE, BATCH, {ids}}));
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, BATCH, {ids}, places}));
    }
    assert_ok(znear_check(index));
}

static void moved_points_are_found_alike_singly_and_in_batches(void **state) {
    static const oracle_space spaces[] = {{ZNEAR_L2, 0, 3}, {ZNEAR_GEO, 0, 2}, {ZNEAR_L2, 0, 2}};
    static const size_t sizes[] = {1, 2, 10, 14, 15, MOST_K};
    randomness random = {setting("ZNEAR_SEED", 1)};
    for (scatter scatter = 0; scatter < SCATTER_COUNT; scatter++) {
        oracle_space space = spaces[(scatter + *(size_t *)*state) % COUNT_OF(spaces)];
        scatter_all(space, scatter, &random);
        znear_index *index = loaded(space, NULL);
        move_some(index, space, &random);
        for (size_t which = 0; which < QUERIES; which++) {
            const double *from = queries + which * space.dimension;
            bool judged = which < 2; /* Brute force is slow, so the others are held to the stream. */
            for (size_t id = 0; judged && id < POINTS; id++)
                distances[id] = oracle_distance(&space, from, points + id * space.dimension);
            znear_stream *stream;
            assert_ok(znear_stream_nearest(znear_live(index), &(znear_query){0}, from, &stream));
            assert_ok(znear_stream_next(stream, MOST_K, &batch));
            znear_stream_free(stream);
            for (size_t turn = 0; turn < 2 * COUNT_OF(sizes); turn++) {
                znear_query query = {
                    .k = sizes[turn / 2], .capped = turn % 2, .within = turn % 2 ? batch.distances[4] : 0};
                set_context("scatter %d, query %zu, turn %zu", scatter, which, turn);
                assert_ok(znear_nearest(znear_live(index), &query, from, 1, &results));
                if (judged) expect_nearest(space, &query);
                assert_true(results.count >= (query.capped && query.k > 5 ? 5 : query.k));
                assert_memory_equal(results.ids, batch.ids, results.count * sizeof(uint64_t));
            }
        }
        for (size_t k = 1; k <= 10; k += 9) {
            assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = k}, queries, QUERIES, &batch));
            for (size_t which = 0; which < QUERIES; which++) {
                assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = k}, queries + which * space.dimension, 1,
                                        &results));
                assert_memory_equal(results.ids, batch.ids + which * k, k * sizeof(uint64_t));
            }
        }
        znear_index_free(index);
    }
}

static void a_bulk_load_is_as_shallow_as_it_can_be(void **state) {
    (void)state;
    oracle_space space = {ZNEAR_L2, 0, 3};
    scatter_all(space, SCATTER_UNIFORM, &(randomness){1});
    for (int turn = 0; turn < 2; turn++) {
        znear_index *index = loaded(space, turn == 0 ? "morton" : "kdtree");
        assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 1}, points, 1000, &results));
        assert_in_range(results.blocks_examined, 1000, 6200); /* four nodes and at most two leaves each */
        znear_index_free(index);
    }
}

static void a_crowd_at_one_place_comes_by_id(void **state) {
    (void)state;
    for (size_t i = 0; i < POINTS; i++) {
        points[2 * i] = i % 1000 == 0 ? 1 + (double)i : 1;
        points[2 * i + 1] = 2;
    }
    for (int turn = 0; turn < 3; turn++) {
        znear_index *index =
            loaded((oracle_space){ZNEAR_L2, 0, 2}, (const char *[]){"morton", "kdtree", "array"}[turn]);
        for (size_t k = 1; k < POINTS; k *= 10) {
            assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = k}, POINT(0, 0), 1, &results));
            assert_int_equal(results.count, k);
            for (size_t i = 0, id = 0; i < k; i++, id += 1 + (id % 1000 == 999)) assert_int_equal(results.ids[i], id);
        }
        znear_index_free(index);
    }
}

static void a_far_query_reads_little_under_any_metric(void **state) {
    (void)state;
    static const oracle_space spaces[] = {{ZNEAR_L2, 0, 3}, {ZNEAR_MINKOWSKI, 1.5, 3}, {ZNEAR_MINKOWSKI, 3, 3}};
    for (size_t i = 0; i < COUNT_OF(spaces); i++) {
        scatter_all(spaces[i], SCATTER_UNIFORM, &(randomness){i});
        znear_index *index = loaded(spaces[i], NULL);
        const double *from = POINT(3e5, -2e5, 1e5);
        for (size_t id = 0; id < POINTS; id++) distances[id] = oracle_distance(&spaces[i], from, points + id * 3);
        assert_ok(znear_nearest(znear_live(index), &(znear_query){.k = 10}, from, 1, &results));
        expect_nearest(spaces[i], &(znear_query){.k = 10});
        assert_in_range(results.points_examined, 10, POINTS / 50);
        znear_index_free(index);
    }
}

int main(void) {
    size_t rotation = setting("ZNEAR_SEED", 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(moved_points_are_found_alike_singly_and_in_batches, &rotation),
        cmocka_unit_test(a_bulk_load_is_as_shallow_as_it_can_be),
        cmocka_unit_test(a_crowd_at_one_place_comes_by_id),
        cmocka_unit_test(a_far_query_reads_little_under_any_metric),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    znear_results_release(&batch);
    return failed;
}
