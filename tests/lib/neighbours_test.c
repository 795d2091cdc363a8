/* What random histories are too small to show of radius searches, graphs and pairs: huge answers, and many threads. */
#include "support/engine.h"
#include "support/scarcity.h"

/* Point i lies at i on a line, so every answer is known. */
static znear_index *new_line(size_t count) {
    znear_index *index = new_index((znear_config){.dimension = 1});
    double *points = malloc(count * sizeof *points);
    for (size_t i = 0; i < count; i++) points[i] = (double)i;
    assert_ok(write_one(index, (znear_change){.count = count, .points = points}));
    free(points);
    return index;
}

static void huge_answers_take_bounded_memory(void **state) {
    enum { POINTS = 1500000, REACH = 700000, MOST_BYTES = 16 << 20 };

    (void)state;
    znear_index *index = new_line(POINTS);
    const double from[] = {-REACH, -REACH + 5, 0, -2 * REACH, -REACH / 2., -REACH / 2., -REACH / 2., -REACH};
    size_t given[COUNT_OF(from)] = {0};
    znear_stream *stream;
    znear_results results = {0};
    znear_query query = {.capped = true, .within = REACH, .threads = 2};
    assert_ok(znear_stream_within(znear_live(index), &query, from, COUNT_OF(from), &stream));
    do {
        assert_ok(znear_stream_next(stream, 50000, &results));
        assert_true(znear_stream_footprint(stream).own < MOST_BYTES);
        for (size_t slot = 0, row = 0; slot < results.query_count; slot++) {
            size_t which = results.first_query + slot;
            for (size_t end = row + results.counts[slot]; row < end; row++, given[which]++)
                expect(results.ids[row] == given[which] && results.distances[row] == (double)given[which] - from[which],
                       "row %zu of query %zu is wrong", given[which], which);
        }
    } while (!results.end);
    for (size_t i = 0; i < COUNT_OF(from); i++) assert_int_equal(given[i], (size_t)fmax(from[i] + REACH + 1, 0));
    znear_stream_free(stream);
    znear_results_release(&results);
    znear_index_free(index);
}

typedef struct totals {
    size_t rows;
    double distances;
} totals;

/* On the line, the distance between two points is that of their ids. */
static znear_status add_up(znear_stream *stream, totals *sum) {
    znear_results results = {0};
    znear_status status;
    *sum = (totals){0};
    do {
        status = znear_stream_next(stream, 10000, &results);
        for (size_t slot = 0, row = 0; status == ZNEAR_OK && slot < results.query_count; slot++)
            for (size_t end = row + results.counts[slot]; row < end; row++) {
                double apart = fabs((double)results.ids[row] - (double)results.sources.numbers[slot]);
                expect(apart > 0 && results.distances[row] == apart, "a row is at the wrong distance");
                *sum = (totals){sum->rows + 1, sum->distances + apart};
            }
    } while (status == ZNEAR_OK && !results.end);
    znear_stream_free(stream);
    znear_results_release(&results);
    return status;
}

static void many_rounds_on_many_threads_read_one_snapshot(void **state) {
    enum { POINTS = 200000 };

    (void)state;
    znear_index *index = new_line(POINTS);
    znear_stream *graph, *pairs;
    assert_ok(znear_stream_graph(znear_live(index), &(znear_query){.k = 2, .threads = 4}, &graph));
    assert_ok(znear_stream_pairs(znear_live(index), &(znear_query){.capped = true, .within = 3, .threads = 4}, &pairs));
    assert_ok(write_one(index, (znear_change){ZNEAR_DELETE_WHERE, .where = WHERE("id > 10")}));
    totals sum;
    assert_ok(add_up(graph, &sum));
    assert_int_equal(sum.rows, 2 * POINTS);
    assert_near(sum.distances, 2 * POINTS + 2, 0); /* Each end has its second neighbour at 2. */
    assert_ok(add_up(pairs, &sum));
    assert_int_equal(sum.rows, 3 * POINTS - 6);
    assert_near(sum.distances, (POINTS - 1) + 2 * (POINTS - 2) + 3 * (POINTS - 3), 0);
    znear_index_free(index);
}

static void a_stream_holds_about_what_its_query_allows(void **state) {
    enum { POINTS = 100000, WORK_BYTES = 1 << 19 };

    (void)state;
    znear_index *index = new_line(POINTS);
    znear_results results = {0};
    for (size_t turn = 0; turn < 4; turn++) {
        size_t reach = turn % 2 == 0 ? 1 : 8, rows = 0;
        znear_query query = {.k = reach, .capped = true, .within = (double)reach, .work_bytes = WORK_BYTES};
        znear_stream *stream;
        assert_ok((turn < 2 ? znear_stream_graph : znear_stream_pairs)(znear_live(index), &query, &stream));
        do {
            assert_ok(znear_stream_next(stream, 5000, &results));
            assert_true(znear_stream_footprint(stream).own < WORK_BYTES);
            rows += results.count;
        } while (!results.end);
        assert_int_equal(rows, POINTS * reach - (turn < 2 ? 0 : reach * (reach + 1) / 2));
        znear_stream_free(stream);
    }
    znear_results_release(&results);
    znear_index_free(index);
}

static void a_batch_has_the_same_answer_on_any_number_of_threads(void **state) {
    enum { POINTS = 50000, QUERIES = 20001, K = 5 };

    (void)state;
    znear_index *index = new_line(POINTS);
    randomness random = {1};
    double *from = malloc(QUERIES * sizeof *from);
    for (size_t i = 0; i < QUERIES; i++) from[i] = random_between(&random, -10, POINTS);
    znear_query query = {.k = K, .capped = true, .within = 4, .where = WHERE("id != 7")};
    znear_results alone = {0}, shared = {0};
    assert_ok(znear_nearest(znear_live(index), &query, from, QUERIES, &alone));
    for (query.threads = 2; query.threads < 200; query.threads *= 3) {
        assert_ok(znear_nearest(znear_live(index), &query, from, QUERIES, &shared));
        assert_int_equal(shared.count, alone.count);
        assert_memory_equal(shared.counts, alone.counts, QUERIES * sizeof *alone.counts);
        assert_memory_equal(shared.ids, alone.ids, alone.count * sizeof *alone.ids);
        assert_memory_equal(shared.distances, alone.distances, alone.count * sizeof *alone.distances);
        assert_true(shared.points_examined >= alone.count);
    }
    free(from);
    znear_results_release(&alone);
    znear_results_release(&shared);
    znear_index_free(index);
}

static void any_allocation_may_fail(void **state) {
    enum { POINTS = 400 };

    (void)state;
    znear_index *index = new_line(POINTS);
    for (size_t turn = 0; turn < 3; turn++) {
        znear_query query = {.k = turn == 0 ? 2 : 100, .capped = true, .within = 1, .threads = 2};
        long held = live_allocations();
        bool failed_one = true;
        for (size_t allowed = 0, left; failed_one; allowed += 1 + allowed / 50) {
            znear_stream *stream;
            totals sum = {0};
            scarcity_begin(allowed);
            znear_status status =
                (turn < 2 ? znear_stream_graph : znear_stream_pairs)(znear_live(index), &query, &stream);
            if (status == ZNEAR_OK) status = add_up(stream, &sum);
            failed_one = scarcity_end(&left);
            assert_true(status == ZNEAR_OK || (failed_one && status == ZNEAR_ENOMEM));
            assert_true(status != ZNEAR_OK || sum.rows == (turn < 2 ? 2 * (POINTS - 1) : POINTS - 1));
            assert_ok(znear_tidy(index, 0, 1, NULL)); /* It frees the stream's snapshot. */
            assert_int_equal(live_allocations(), held);
        }
    }
    znear_index_free(index);
}

static void wrong_queries_are_refused(void **state) {
    (void)state;
    znear_index *index = new_line(3);
    const znear_view *view = znear_live(index);
    znear_stream *stream;
    assert_refused(znear_stream_graph(view, &(znear_query){0}, &stream), ZNEAR_EINVAL, "k must be");
    assert_refused(znear_stream_pairs(view, &(znear_query){0}, &stream), ZNEAR_EINVAL, "`within`");
    znear_query query = {.capped = true, .within = 1};
    assert_refused(znear_stream_within(view, &query, POINT(1, NAN), 2, &stream), ZNEAR_EINVAL, "query 1");
    query.paged = true;
    assert_refused(znear_stream_within(view, &query, POINT(1), 1, &stream), ZNEAR_EINVAL, "no pages");
    assert_null(stream);
    znear_index_free(index);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(huge_answers_take_bounded_memory),
        cmocka_unit_test(many_rounds_on_many_threads_read_one_snapshot),
        cmocka_unit_test(a_stream_holds_about_what_its_query_allows),
        cmocka_unit_test(a_batch_has_the_same_answer_on_any_number_of_threads),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(wrong_queries_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
