/* Paging through vectors with a recall or checks. */
#include "support/engine.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { DIMENSION = 24, POINTS = 4000, RECENT = 100, COPIES = 4 };

static znear_index *the_index;
static znear_results results;
static double points[POINTS][DIMENSION];
static char token[ZNEAR_MAX_TOKEN_BYTES];

/* Points come in copies, so that ties cross the ends of pages, and the last few lie outside the base. */
static int make_index(void **state) {
    randomness random = {1};
    for (size_t i = 0; i < POINTS; i++)
        for (int axis = 0; axis < DIMENSION; axis++)
            points[i][axis] = i % COPIES > 0 ? points[i - 1][axis] : (float)random_between(&random, 0, 1);
    the_index = new_index((znear_config){DIMENSION, .kind = "kmeans", .rebuilds_in_tidy = true});
    assert_ok(write_one(the_index, (znear_change){.count = POINTS - RECENT, .points = points[0]}));
    assert_ok(znear_settle(the_index));
    assert_ok(write_one(the_index, (znear_change){.count = RECENT, .points = points[POINTS - RECENT]}));
    return state == NULL;
}

static int free_index(void **state) {
    znear_results_release(&results);
    znear_index_free(the_index);
    return state == NULL;
}

static znear_text keep_token(void) {
    return (znear_text){memcpy(token, results.after.bytes, results.after.size), results.after.size};
}

/* Returns the number of points in all pages. An order that strictly ascends repeats none. */
static size_t page_to_the_end(znear_query query, znear_guarantee guarantee) {
    const znear_view *view = znear_live(the_index);
    double distance = -1;
    uint64_t id = 0;
    size_t given = 0;
    query.paged = true;
    for (;;) {
        assert_ok(znear_nearest(view, &query, points[0], 1, &results));
        assert_int_equal(results.guarantee, guarantee);
        assert_true(results.after.size > 0 ? results.count == query.k : results.count > 0);
        for (size_t row = 0; row < results.count; row++) {
            assert_true(results.distances[row] > distance ||
                        (results.distances[row] == distance && results.ids[row] > id));
            distance = results.distances[row];
            id = results.ids[row];
        }
        given += results.count;
        if (results.after.size == 0) break;
        query.after = keep_token();
    }

    /* Nothing at all lies behind the last page. */
    query.after = (znear_text){token, znear_page_token(view, &query, points[0], distance, (znear_ids){&id}, token)};
    query.recall = 1;
    query.checks = 0;
    assert_ok(znear_nearest(view, &query, points[0], 1, &results));
    assert_int_equal(results.count, 0);
    return given;
}

CASE(pages_ascend_and_end) {
    assert_in_range(page_to_the_end((znear_query){7, .recall = 0.9}, ZNEAR_RECALL), POINTS * 0.85, POINTS);
    assert_in_range(page_to_the_end((znear_query){150, .recall = 0.9}, ZNEAR_RECALL), POINTS * 0.85, POINTS);
    assert_in_range(page_to_the_end((znear_query){30, .checks = 200}, ZNEAR_BUDGET), 30, POINTS);
    assert_int_equal(page_to_the_end((znear_query){150, .recall = 1}, ZNEAR_EXACT), POINTS);
    assert_in_range(page_to_the_end((znear_query){9, .where = WHERE("id < 900"), .recall = 0.9}, ZNEAR_RECALL), 750,
                    900);
    assert_true(page_to_the_end((znear_query){9, .capped = true, .within = 1.7, .recall = 0.9}, ZNEAR_RECALL) < POINTS);
}

CASE(a_stream_behind_a_page_is_exact_and_eps_is_refused) {
    const znear_view *view = znear_live(the_index);
    znear_query query = {COPIES, .paged = true, .recall = 0.9};
    assert_ok(znear_nearest(view, &query, points[0], 1, &results));
    query = (znear_query){.after = keep_token(), .recall = 0.9};
    znear_stream *stream;
    assert_ok(znear_stream_nearest(view, &query, points[0], &stream));
    assert_ok(znear_stream_next(stream, POINTS, &results));
    znear_stream_free(stream);
    assert_true(results.guarantee == ZNEAR_EXACT && results.count == POINTS - COPIES);
    for (size_t row = 1; row < results.count; row++) assert_true(results.distances[row - 1] <= results.distances[row]);

    query = (znear_query){1, .paged = true, .eps = 0.1};
    assert_refused(znear_nearest(view, &query, points[0], 1, &results), ZNEAR_EINVAL, "no eps");
}

CASE(other_kinds_page_exactly_whatever_the_recall) {
    znear_index *index = new_index((znear_config){2, .kind = "shifted"});
    for (int i = 0; i < 3; i++) assert_ok(znear_put(index, i, POINT(i, 0)));
    assert_ok(
        znear_nearest(znear_live(index), &(znear_query){2, .paged = true, .recall = 0.5}, POINT(0, 0), 1, &results));
    assert_true(results.guarantee == ZNEAR_EXACT && results.count == 2 && results.after.size > 0);
    znear_index_free(index);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_ascend_and_end),
        cmocka_unit_test(a_stream_behind_a_page_is_exact_and_eps_is_refused),
        cmocka_unit_test(other_kinds_page_exactly_whatever_the_recall),
    };
    return cmocka_run_group_tests(tests, make_index, free_index);
}
