/* A large put into an empty index, on one thread and on several. */
#include "support/oracle.h"
#include "support/scarcity.h"
#include "znear_host.h"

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

static void expect_rows_with_value(znear_index *index, int64_t wanted, size_t valued) {
    znear_value parameter = {ZNEAR_INT, wanted};
    znear_query query = {.k = POINTS, .where = {TEXT("n = $1"), &parameter, 1}, .select.all_fields = true};
    znear_results found = {0};
    size_t expected = 0;
    for (size_t i = 0; i < valued; i++) expected += values[i] == wanted;
    assert_ok(znear_nearest(znear_live(index), &query, points, 1, &found));
    assert_int_equal(found.count, expected);
    for (size_t i = 0; i < found.count; i++) assert_int_equal(found.columns->ints[i], wanted);
    znear_results_release(&found);
}

/* A delete finds its point's posting, so a misplaced one shows. */
static void indexed_fields_are_loaded_too_however_many_rows_share_a_value_or_a_place(void **state) {
    static const oracle_space spaces[] = {{ZNEAR_GEO, 0, 2}, {ZNEAR_L2, 0, 3}, {ZNEAR_L2, 0, 12}};
    static const size_t distinct_values[] = {1, 3, 700, POINTS, 0};
    static char names[POINTS][24];
    static znear_text texts[POINTS];
    static uint8_t absent[POINTS];
    (void)state;
    randomness random = {setting("ZNEAR_SEED", 1)};
    for (size_t turn = 0; turn < 2 * (size_t)SCATTER_COUNT; turn++) {
        oracle_space space = spaces[turn % COUNT_OF(spaces)];
        size_t distinct = distinct_values[turn % COUNT_OF(distinct_values)];
        size_t valued = turn % 4 == 3 ? turn / 4 : POINTS / 2; /* The rows from here on lack the field. */
        set_context("turn %zu", turn);
        for (size_t i = 0; i < POINTS / 2; i++) {
            scatter_point((scatter)(turn % SCATTER_COUNT), &space, &random, i, points + i * space.dimension);
            values[i] = distinct > 0 ? (int64_t)random_below(&random, distinct) : INT64_C(1) << i % 62;
            absent[i] = i >= valued;
            ids[i] = random_bits(&random) >> random_below(&random, 64) << 16 | i;
            texts[i] = (znear_text){names[i], (size_t)sprintf(names[i], i % 2 == 0 ? "%zu" : "courier-%zu", i)};
        }
        znear_field field = {TEXT("n"), ZNEAR_INT, true};
        znear_config config = {.dimension = space.dimension, .metric = space.metric, .text_ids = turn % 2 == 0};
        config.threads = (int)turn % 4;
        config.fields = &field;
        config.field_count = 1;
        znear_index *index = new_index(config);
        znear_ids given = config.text_ids ? (znear_ids){.texts = texts} : (znear_ids){ids};
        znear_column column = {TEXT("n"), ZNEAR_INT, values, .absent = absent};
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, POINTS / 2, given, points, &column, 1}));
        assert_ok(znear_check(index));
        for (int i = 0; i < 5; i++) expect_rows_with_value(index, values[i], valued);
        assert_ok(write_one(index, (znear_change){ZNEAR_DELETE, POINTS / 2, given}));
        assert_int_equal(info_of(index).stored, 0);
        assert_ok(znear_check(index));
        znear_index_free(index);
    }
}

static void draw_plane(size_t count) {
    randomness random = {setting("ZNEAR_SEED", 1)};
    for (size_t i = 0; i < count; i++) {
        scatter_point(SCATTER_UNIFORM, &(oracle_space){ZNEAR_L2, 0, 2}, &random, i, points + 2 * i);
        values[i] = (int64_t)(i % 100);
        ids[i] = i;
    }
}

/* The index is empty from the start, or the batch's own delete empties it. */
static void a_replay_that_ran_out_of_memory_can_be_repeated(void **state) {
    enum { ROWS = 7000 };

    (void)state;
    draw_plane(ROWS);
    for (int turn = 0; turn < 4; turn++) {
        znear_field field = {TEXT("n"), ZNEAR_INT, turn % 2 == 0};
        znear_column column = {TEXT("n"), ZNEAR_INT, values};
        znear_change changes[] = {{ZNEAR_DELETE, 1, {ids}}, {ZNEAR_PUT, ROWS, {ids}, points, &column, 1}};
        znear_batch batch = {changes, COUNT_OF(changes)};
        bool struck = true;
        for (size_t failing = 0, left; struck; failing++) {
            set_context("turn %d, allocation %zu", turn, failing);
            znear_index *index = new_index((znear_config){.dimension = 2, .fields = &field, .field_count = 1});
            if (turn >= 2) assert_ok(znear_put(index, 0, points));
            scarcity_begin(failing);
            znear_status status = znear_replay(index, &batch, NULL);
            struck = scarcity_end(&left);
            assert_ok(znear_check(index));
            if (status == ZNEAR_ENOMEM) status = znear_replay(index, &batch, NULL);
            assert_ok(status);
            assert_ok(znear_check(index));
            assert_int_equal(info_of(index).stored, ROWS);
            expect_rows_with_value(index, 7, ROWS);
            znear_index_free(index);
        }
    }
}

/* A load that was taken back leaves tables behind, which the next may just fit or just overflow. */
static void a_load_of_any_size_can_follow_one_that_was_taken_back(void **state) {
    enum { FIRST = 9000, MOST = 2 * FIRST };

    (void)state;
    draw_plane(MOST);
    for (size_t count = FIRST; count <= MOST; count += 150) {
        set_context("%zu rows", count);
        znear_index *index = new_index((znear_config){.dimension = 2});
        assert_ok(znear_prepare(index, &(znear_batch){&(znear_change){ZNEAR_PUT, FIRST, {ids}, points}, 1}, NULL));
        znear_abort(index);
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, count, {ids}, points}));
        assert_ok(znear_check(index));
        assert_int_equal(info_of(index).stored, count);
        znear_index_free(index);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_arrives_and_every_invariant_holds),
        cmocka_unit_test(indexed_fields_are_loaded_too_however_many_rows_share_a_value_or_a_place),
        cmocka_unit_test(a_replay_that_ran_out_of_memory_can_be_repeated),
        cmocka_unit_test(a_load_of_any_size_can_follow_one_that_was_taken_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
