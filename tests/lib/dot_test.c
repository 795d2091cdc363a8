/* The metric dot, whose distances may be negative, and whose exact searches are pruned by a bound of their own. */
#include "support/oracle.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { K = 10, POINTS = 2500, QUERIES = 12, FACTORS = 6 };

static znear_results results;

/* Vectors near a subspace, as embeddings are, with lengths that differ. The subspace depends on no seed. */
static double *draw_vectors(size_t count, size_t dimension, double noise, uint64_t seed) {
    randomness random = {seed};
    double *values = calloc(count * dimension, sizeof *values);
    for (double *vector = values; vector != values + count * dimension; vector += dimension) {
        randomness axes = {99};
        for (int factor = 0; factor < FACTORS; factor++) {
            double weight = random_between(&random, -1, 1);
            for (size_t axis = 0; axis < dimension; axis++) vector[axis] += weight * random_between(&axes, -1, 1);
        }
        for (size_t axis = 0; axis < dimension; axis++) vector[axis] += noise * random_between(&random, -1, 1);
    }
    return values;
}

static znear_index *index_of(int dimension, const double *points, size_t count) {
    znear_index *index = new_index((znear_config){dimension, ZNEAR_DOT, .kind = "kmeans", .rebuilds_in_tidy = true});
    assert_ok(write_one(index, (znear_change){.count = count, .points = points}));
    assert_ok(znear_settle(index));
    return index;
}

/* No point that `results` lacks is surely nearer than its last. */
static void expect_nearest(const oracle_space *space, const double *points, const double *query) {
    bool given[POINTS] = {0};
    assert_int_equal(results.count, K);
    for (size_t row = 0; row < K; row++) given[results.ids[row]] = true;
    for (size_t id = 0; id < POINTS; id++) {
        const double *point = points + id * space->dimension;
        long double truth = oracle_distance(space, query, point);
        long double slack = oracle_tolerance_between(space, query, point, truth);
        expect(given[id] || truth + slack >= results.distances[K - 1], "point %zu is missing", id);
    }
}

/* Returns the points that the streams measured. */
static uint64_t check_searches(const oracle_space *space, const double *points, const double *queries) {
    znear_index *index = index_of(space->dimension, points, POINTS);
    uint64_t measured = 0;
    for (size_t i = 0; i < QUERIES; i++) {
        const double *query = queries + i * space->dimension;
        assert_ok(znear_nearest(znear_live(index), &(znear_query){K}, query, 1, &results));
        expect_nearest(space, points, query);
        znear_stream *stream;
        assert_ok(znear_stream_nearest(znear_live(index), &(znear_query){0}, query, &stream));
        assert_ok(znear_stream_next(stream, K, &results));
        expect_nearest(space, points, query);
        measured += results.points_examined;
        znear_stream_free(stream);
    }
    znear_index_free(index);
    return measured;
}

CASE(the_codes_prune_at_any_scale_and_offset) {
    static const struct {
        double point_scale, offset, query_scale;
    } trials[] = {{1, 0, 1}, {1, 1e6, 1e-9}, {1e-100, 0, 1e140}, {1e148, 0, 1e148}};

    oracle_space space = {ZNEAR_DOT, 0, 96};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        set_context("trial %zu", i);
        double *points = draw_vectors(POINTS, 96, 0.05, 1);
        double *queries = draw_vectors(QUERIES, 96, 0.05, 2);
        for (size_t at = 0; at < (size_t)POINTS * 96; at++)
            points[at] = points[at] * trials[i].point_scale + trials[i].offset;
        for (size_t at = 0; at < (size_t)QUERIES * 96; at++) queries[at] *= trials[i].query_scale;
        uint64_t measured = check_searches(&space, points, queries);
        expect(measured < QUERIES * POINTS / 3, "a stream measures %zu points", (size_t)measured / QUERIES);
        free(points);
        free(queries);
    }
}

CASE(what_the_projection_lost_may_decide_the_order) {
    oracle_space space = {ZNEAR_DOT, 0, 200};
    double *points = draw_vectors(POINTS, 200, 3, 3);
    double *queries = draw_vectors(QUERIES, 200, 100, 4);
    check_searches(&space, points, queries);
    free(points);
    free(queries);
}

CASE(every_kernel_reports_the_same_bits) {
    static const char *const kernels[] = {"baseline", "avx2", "avx512"};
    double *points = draw_vectors(100, 77, 1, 5), first[100];
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        znear_index *index;
        setenv("ZNEAR_KERNEL", kernels[i], true);
        if (znear_index_new(&(znear_config){77, ZNEAR_DOT}, &index) != ZNEAR_OK) continue; /* The processor lacks it. */
        assert_ok(write_one(index, (znear_change){.count = 100, .points = points}));
        assert_ok(znear_nearest(znear_live(index), &(znear_query){100}, points, 1, &results));
        if (i == 0) memcpy(first, results.distances, sizeof first);
        assert_memory_equal(results.distances, first, sizeof first);
        znear_index_free(index);
    }
    unsetenv("ZNEAR_KERNEL");
    free(points);
}

CASE(a_cap_may_be_negative_or_zero) {
    znear_index *index = index_of(1, POINT(3, 1, 0, -2), 4);
    const znear_view *view = znear_live(index);
    const double caps[] = {-INFINITY, -3, -1, 0, 2};
    for (size_t i = 0; i < COUNT_OF(caps); i++) {
        assert_ok(znear_nearest(view, &(znear_query){K, .capped = true, .within = caps[i]}, POINT(1), 1, &results));
        assert_int_equal(results.count, i);
    }
    assert_memory_equal(results.distances, POINT(-3, -1, 0, 2), 4 * sizeof(double));

    char token[ZNEAR_MAX_TOKEN_BYTES];
    assert_ok(znear_nearest(view, &(znear_query){1, .paged = true}, POINT(1), 1, &results));
    znear_text after = {memcpy(token, results.after.bytes, results.after.size), results.after.size};
    znear_query other = {1, .capped = true, .within = -1, .after = after};
    assert_refused(znear_nearest(view, &other, POINT(1), 1, &results), ZNEAR_EINVAL, "distance cap");
    znear_index_free(index);
}

CASE(what_has_no_meaning_is_refused) {
    static const char *const kinds[] = {"morton", "array", "shifted", "kdtree", "voronoi"};
    znear_index *index;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_refused(znear_index_new(&(znear_config){2, ZNEAR_DOT, .kind = kinds[i]}, &index), ZNEAR_EINVAL,
                       "cannot take the metric dot");
    index = new_index((znear_config){1, ZNEAR_DOT});
    assert_string_equal(info_of(index).config.kind, "auto");
    const znear_view *view = znear_live(index);
    assert_refused(znear_nearest(view, &(znear_query){1, .eps = 0.1}, POINT(1), 1, &results), ZNEAR_EINVAL,
                   "no meaning");
    znear_query capped = {1, .capped = true, .within = NAN};
    assert_refused(znear_nearest(view, &capped, POINT(1), 1, &results), ZNEAR_EINVAL, "must be a number");
    znear_range ball = {{ZNEAR_BALL, 1, POINT(1), POINT(-1), .eps = 0.1}};
    assert_refused(znear_total(view, &ball, ZNEAR_COUNT, (znear_text){0}, &results), ZNEAR_EINVAL, "no meaning");
    znear_index_free(index);
}

static int release_results(void **state) {
    (void)state;
    znear_results_release(&results);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_codes_prune_at_any_scale_and_offset),
        cmocka_unit_test(what_the_projection_lost_may_decide_the_order),
        cmocka_unit_test(every_kernel_reports_the_same_bits),
        cmocka_unit_test(a_cap_may_be_negative_or_zero),
        cmocka_unit_test(what_has_no_meaning_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, release_results);
}
