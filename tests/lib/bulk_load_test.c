/* A large put into an empty index, on one thread and on several. */
#include "support/oracle.h"

enum { POINTS = 40000, MOST_DIMENSION = 12 };

static double points[POINTS * MOST_DIMENSION];
static int64_t values[POINTS];
static uint64_t ids[POINTS];

static void expect_every_row(znear_index *index, int dimension, bool has_values) {
    znear_results found = {0};
    assert_ok(znear_check(index));
    assert_ok(znear_get(index, (znear_ids){ids}, POINTS, &(znear_select){.points = true, .all_fields = true}, &found));
    assert_int_equal(found.count, POINTS);
    assert_int_equal(info_of(index).stored, POINTS);
    assert_memory_equal(found.points, points, sizeof(double) * POINTS * dimension);
    if (has_values) assert_memory_equal(found.columns->ints, values, sizeof values);
    znear_results_release(&found);
}

static void every_row_arrives_and_every_invariant_holds(void **state) {
    static const oracle_space spaces[] = {{ZNEAR_L2, 0, 3}, {ZNEAR_GEO, 0, 2},    {ZNEAR_L2, 0, 1}, {ZNEAR_L1, 0, 2},
                                          {ZNEAR_L2, 0, 7}, {ZNEAR_COSINE, 0, 4}, {ZNEAR_L2, 0, 12}};
    (void)state;
    randomness random = {setting("ZNEAR_SEED", 1)};
    for (size_t turn = 0; turn < 3 * (size_t)SCATTER_COUNT; turn++) {
        oracle_space space = spaces[turn % COUNT_OF(spaces)];
        set_context("turn %zu", turn);
        for (size_t i = 0; i < POINTS; i++) {
            scatter_point((scatter)(turn % SCATTER_COUNT), &space, &random, i, points + i * space.dimension);
            values[i] = (int64_t)random_bits(&random) >> random_below(&random, 64);
            ids[i] = i * 7919 % POINTS;
        }
        znear_index *index =
            new_index((znear_config){.dimension = space.dimension, .metric = space.metric, .threads = (int)turn % 4});
        bool has_values = one_in(&random, 3);
        znear_column column = {TEXT("n"), ZNEAR_INT, values};
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, POINTS, {ids}, points, &column, has_values}));
        expect_every_row(index, space.dimension, has_values);
        znear_index_free(index);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_row_arrives_and_every_invariant_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
