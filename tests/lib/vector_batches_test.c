/* An exact batch on vectors gives the answers that its queries get one by one, and those are the oracle's. */
#include "support/oracle.h"

enum { LOTS = 10 };

typedef struct fixture {
    oracle_space space;
    size_t count, query_count;
    double *points, *queries;
    bool *deleted;
    znear_index *index;
} fixture;

/* How the points are stored. */
typedef enum storage { DOUBLES, FLOATS, ROUNDED, STORAGES } storage;

static const char *const kernel_names[] = {"baseline", "avx2", "avx512"};

static znear_results together, alone;

static double *point_at(const fixture *self, size_t id) {
    return self->points + id * self->space.dimension;
}

static const double *query_at(const fixture *self, size_t query) {
    return self->queries + query * self->space.dimension;
}

/* Every eighth query is a stored point. */
static fixture fixture_new(oracle_space space, scatter scatter, storage storage, size_t count, size_t query_count) {
    size_t dimension = (size_t)space.dimension;
    fixture made = {space, count, query_count, calloc((count + query_count) * dimension, sizeof(double))};
    made.queries = point_at(&made, count);
    made.deleted = calloc(count, sizeof(bool));
    randomness random = {scatter + dimension};
    for (size_t i = 0; i < count + query_count; i++) scatter_point(scatter, &space, &random, i, point_at(&made, i));
    for (size_t i = 0; i < count * dimension && storage != DOUBLES; i++) made.points[i] = (float)made.points[i];
    for (size_t i = 0; i < query_count; i += 8)
        memcpy(point_at(&made, count + i), point_at(&made, random_below(&random, count)), dimension * sizeof(double));
    return made;
}

static void fixture_free(fixture *self) {
    free(self->points);
    free(self->deleted);
}

/* False if this processor lacks the kernel. */
static bool open_index(fixture *self, const char *kernel, storage storage) {
    znear_config config = {self->space.dimension, self->space.metric, .kind = "kmeans", .rebuilds_in_tidy = true,
                           .precision = storage == ROUNDED ? ZNEAR_SINGLE_PRECISION : ZNEAR_DOUBLE_PRECISION};
    setenv("ZNEAR_KERNEL", kernel, 1);
    znear_status status = znear_index_new(&config, &self->index);
    if (status != ZNEAR_OK) assert_contains(znear_error(), "ZNEAR_KERNEL");
    memset(self->deleted, 0, self->count);
    return status == ZNEAR_OK;
}

static void open_best_index(fixture *self) {
    assert_true(open_index(self, "", DOUBLES));
}

static void put_points(fixture *self, size_t first, size_t end) {
    size_t count = end - first;
    uint64_t *ids = calloc(count, sizeof *ids);
    int64_t *lots = calloc(count, sizeof *lots);
    for (size_t i = 0; i < count; i++) {
        ids[i] = first + i;
        lots[i] = (int64_t)(ids[i] % LOTS);
    }
    znear_column column = {TEXT("lot"), ZNEAR_INT, lots};
    assert_ok(write_one(self->index, (znear_change){ZNEAR_PUT, count, {ids}, point_at(self, first), &column, 1}));
    free(ids);
    free(lots);
}

/* Makes a base with tombstones, and recent points. Both have stored codes if there are enough points to train on. */
static void put_in_both_layers(fixture *self) {
    enum { RECENT = 100 };

    put_points(self, 0, self->count - RECENT);
    assert_ok(znear_settle(self->index));
    put_points(self, self->count - RECENT, self->count);
    for (uint64_t id = 0; id < self->count; id += 17) {
        assert_ok(write_one(self->index, (znear_change){ZNEAR_DELETE, 1, {&id}}));
        self->deleted[id] = true;
    }
}

/* `alone` has the right distances, and leaves out no match that is surely nearer than its last, or than the cap. */
static void check_with_oracle(const fixture *self, const znear_query *query, size_t lots, const double *from) {
    long double reach = query->capped ? query->within : INFINITY;
    if (alone.count == query->k) reach = alone.distances[alone.count - 1];
    bool *found = calloc(self->count, sizeof *found);
    for (size_t row = 0; row < alone.count; row++) {
        size_t id = alone.ids[row];
        long double distance = oracle_distance(&self->space, from, point_at(self, id));
        long double tolerance = oracle_tolerance_between(&self->space, from, point_at(self, id), distance);
        expect(!self->deleted[id] && id % LOTS < lots, "%zu is no match", id);
        expect(fabsl(distance - alone.distances[row]) <= tolerance, "%zu is off", id);
        found[id] = true;
    }
    for (size_t id = 0; id < self->count; id++) {
        if (found[id] || self->deleted[id] || id % LOTS >= lots) continue;
        long double distance = oracle_distance(&self->space, from, point_at(self, id));
        long double tolerance = oracle_tolerance_between(&self->space, from, point_at(self, id), distance);
        expect(distance + tolerance >= reach, "%zu is missing", id);
    }
    free(found);
}

/* Only points of the first `lots` match. The oracle is slow, and so judges one query: the first, if queries are
 * rounded, since that is a stored point. */
static void check_batch(const fixture *self, znear_query query, size_t lots, size_t count) {
    znear_value bound = {ZNEAR_INT, (int64_t)lots};
    if (lots < LOTS) query.where = (znear_filter){TEXT("lot < $1"), &bound, 1};
    size_t judged = info_of(self->index).config.precision == ZNEAR_SINGLE_PRECISION ? 0 : count - 1;
    assert_ok(znear_nearest(znear_live(self->index), &query, self->queries, count, &together));
    for (size_t i = 0, row = 0; i < count; row += together.counts[i++]) {
        assert_ok(znear_nearest(znear_live(self->index), &query, query_at(self, i), 1, &alone));
        expect(together.counts[i] == alone.count, "query %zu has %u answers", i, together.counts[i]);
        for (size_t at = 0; at < alone.count; at++)
            expect(together.ids[row + at] == alone.ids[at] && together.distances[row + at] == alone.distances[at],
                   "answer %zu of query %zu differs", at, i);
        if (i == judged) check_with_oracle(self, &query, lots, query_at(self, i));
    }
}

static void check_eps(const fixture *self) {
    const double eps = 0.5;
    assert_ok(znear_nearest(znear_live(self->index), &(znear_query){5}, self->queries, self->query_count, &alone));
    assert_ok(
        znear_nearest(znear_live(self->index), &(znear_query){5, eps}, self->queries, self->query_count, &together));
    assert_int_equal(together.count, alone.count);
    for (size_t row = 0; row < alone.count; row++)
        expect(together.distances[row] <= alone.distances[row] * (1 + eps), "row %zu is too far", row);
}

static void check_options(const fixture *self) {
    check_batch(self, (znear_query){5}, LOTS, self->query_count);
    double cap = together.distances[together.count - 3];
    check_batch(self, (znear_query){5, .capped = true, .within = cap}, LOTS, self->query_count - 1);
    check_batch(self, (znear_query){40}, 3, self->query_count - 2);
    check_batch(self, (znear_query){1}, LOTS, 3);
    if (self->space.metric != ZNEAR_DOT) check_eps(self);
}

static void check_every_kernel(oracle_space space, scatter scatter, storage storage, size_t count) {
    fixture made = fixture_new(space, scatter, storage, count, 23);
    for (size_t i = 0; i < COUNT_OF(kernel_names) && open_index(&made, kernel_names[i], storage); i++) {
        set_context("%s, metric %d, %d dimensions, scatter %d, storage %d", kernel_names[i], space.metric,
                    space.dimension, scatter, storage);
        put_in_both_layers(&made);
        check_options(&made);
        znear_index_free(made.index);
    }
    fixture_free(&made);
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { UNTRAINED = 300, TRAINED = 2150 };

static const znear_metric metrics[] = {ZNEAR_L2, ZNEAR_COSINE, ZNEAR_DOT};

CASE(batches_are_exact_on_every_sort_of_data) {
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        for (scatter scatter = 0; scatter < SCATTER_COUNT; scatter++) {
            check_every_kernel((oracle_space){metrics[i], 0, 37}, scatter, DOUBLES, UNTRAINED);
            check_every_kernel((oracle_space){metrics[i], 0, 20}, scatter, DOUBLES, TRAINED);
        }
}

CASE(batches_are_exact_in_every_dimension_and_storage) {
    static const int dimensions[] = {1, 2, 16, 17, 130, ZNEAR_MAX_DIMENSION};
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        for (storage storage = 0; storage < STORAGES; storage++)
            for (size_t at = 0; at < COUNT_OF(dimensions); at++)
                check_every_kernel((oracle_space){metrics[i], 0, dimensions[at]}, SCATTER_UNIFORM, storage,
                                   dimensions[at] < 1000 ? UNTRAINED : 170);
}

CASE(batches_are_exact_where_stored_codes_rule_out_little) {
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        check_every_kernel((oracle_space){metrics[i], 0, 300}, SCATTER_UNIFORM, FLOATS, TRAINED);
}

/* A large group prunes by stored codes in tiles, on every kernel. */
CASE(large_groups_are_exact_on_stored_codes) {
    static const scatter scatters[] = {SCATTER_UNIFORM, SCATTER_CLUSTERS, SCATTER_GRID, SCATTER_OUTLIERS};
    for (size_t i = 0; i < COUNT_OF(metrics) * COUNT_OF(scatters); i++) {
        oracle_space space = {metrics[i % COUNT_OF(metrics)], 0, 6};
        fixture made = fixture_new(space, scatters[i / COUNT_OF(metrics)], DOUBLES, TRAINED, 263);
        for (size_t at = 0; at < COUNT_OF(kernel_names) && open_index(&made, kernel_names[at], DOUBLES); at++) {
            set_context("%s, case %zu", kernel_names[at], i);
            put_in_both_layers(&made);
            check_batch(&made, (znear_query){5}, LOTS, made.query_count);
            check_batch(&made, (znear_query){5}, 3, made.query_count - 2);
            znear_index_free(made.index);
        }
        fixture_free(&made);
    }
}

/* In a plane the rounding of two codes often lies along their gap, so no slack is to spare. */
CASE(batches_of_many_groups_and_threads_are_exact) {
    fixture made = fixture_new((oracle_space){ZNEAR_L2, 0, 2}, SCATTER_UNIFORM, DOUBLES, 1500, 1100);
    set_context("many groups");
    open_best_index(&made);
    put_points(&made, 0, 800);
    assert_ok(znear_settle(made.index));
    put_points(&made, 800, made.count);
    check_batch(&made, (znear_query){3}, LOTS, made.query_count);
    check_batch(&made, (znear_query){3, .threads = 3}, LOTS, made.query_count);
    check_batch(&made, (znear_query){1400}, LOTS, 200);
    znear_index_free(made.index);
    fixture_free(&made);
}

static bool stop_at_zero(void *calls_left) {
    return --*(int *)calls_left == 0;
}

CASE(a_batch_measures_few_points_and_stops_when_told) {
    fixture made = fixture_new((oracle_space){ZNEAR_L2, 0, 384}, SCATTER_UNIFORM, FLOATS, 1900, 200);
    set_context("stopping");
    open_best_index(&made);
    put_points(&made, 0, made.count);
    int calls_left = 0;
    znear_query query = {1, .watch = {stop_at_zero, &calls_left}};
    assert_ok(znear_nearest(znear_live(made.index), &query, made.queries, made.query_count, &together));
    assert_true(together.points_examined < made.count * made.query_count / 10);
    int calls = -calls_left;
    assert_true(calls >= 10);
    for (int allowed = 1; allowed <= calls; allowed++) {
        calls_left = allowed;
        assert_int_equal(znear_nearest(znear_live(made.index), &query, made.queries, made.query_count, &together),
                         ZNEAR_ESTOPPED);
        assert_int_equal(calls_left, 0);
    }
    znear_index_free(made.index);
    fixture_free(&made);
}

static int release_results(void **state) {
    znear_results_release(&together);
    znear_results_release(&alone);
    return state == NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_are_exact_on_every_sort_of_data),
        cmocka_unit_test(batches_are_exact_in_every_dimension_and_storage),
        cmocka_unit_test(batches_are_exact_where_stored_codes_rule_out_little),
        cmocka_unit_test(large_groups_are_exact_on_stored_codes),
        cmocka_unit_test(batches_of_many_groups_and_threads_are_exact),
        cmocka_unit_test(a_batch_measures_few_points_and_stops_when_told),
    };
    return cmocka_run_group_tests(tests, NULL, release_results);
}
