/* Failing the Nth allocation, for every N, leaves the index valid and leaks nothing. */
#include "lib/history.h"
#include "support/scarcity.h"

static size_t successes_left;
static bool struck;

/* Only the engine's own allocations count, and the count runs on from write to write. */
static znear_status write_in_scarcity(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    if (struck) return znear_write(index, batch, outcome);
    scarcity_begin(successes_left);
    znear_status status = znear_write(index, batch, outcome);
    struck = scarcity_end(&successes_left);
    assert_true(status == ZNEAR_OK || (struck && status == ZNEAR_ENOMEM));
    return status;
}

static void a_write_that_finds_no_memory_changes_nothing(void **state) {
    (void)state;
    long before = live_allocations();
    for (int traits = 0; traits < 2; traits++) {
        size_t failing = 0, refusals = 0;
        for (struck = true; struck; failing++) {
            set_context("traits %d, allocation %zu", traits, failing);
            history history;
            history_begin(&history,
                          &(history_plan){{ZNEAR_L2, 0, 3}, SCATTER_CLUSTERS, 1200, 5, traits, traits, traits, true});
            history.write = write_in_scarcity;
            successes_left = failing;
            struck = false;
            for (int step = 0; step < 12 && !struck; step++) {
                if (step % 4 == 1) history_tend_stream(&history, &history.streams[0], false);
                refusals += history_write(&history, step % 3 == 2 ? 1 : 700) != ZNEAR_OK;
                history.model.now += 5;
            }
            assert_ok(znear_check(history.index));
            history_check_get(&history);
            history.write = znear_write;
            assert_ok(history_write(&history, 300));
            assert_ok(znear_check(history.index));
            history_check_nearest(&history);
            history_end(&history);
            assert_int_equal(live_allocations(), before);
        }
        assert_true(refusals > 20);
    }
}

static znear_status drain(znear_status opened, znear_stream *const *stream, znear_results *results) {
    znear_status status = opened;
    while (status == ZNEAR_OK && (status = znear_stream_next(*stream, 500, results)) == ZNEAR_OK && !results->end)
        continue;
    znear_stream_free(*stream);
    return status;
}

static znear_status read_every_way(znear_index *index, const double *points, size_t queries, int way,
                                   znear_results *results) {
    static const char *const filters[] = {"", "seats = 7 or tag = 'a tag well past the short limit'", "load > 2.5e0"};
    const znear_view *view = znear_live(index);
    znear_select all = {.points = true, .all_fields = true};
    znear_query query = {
        .k = way / 3 == 0 ? 10 : 100, .where = WHERE(filters[way % 3]), .select = all, .paged = way / 3 == 1};
    znear_range range = {{ZNEAR_BALL, 2, points, POINT(30, 60)}, query.where, all};
    znear_stream *stream;
    switch (way / 3) {
    case 0: return znear_nearest(view, &query, points, queries, results);
    case 1: return znear_nearest(view, &query, points, 1, results);
    case 2: return drain(znear_stream_nearest(view, &query, points, &stream), &stream, results);
    case 3: return drain(znear_stream_range(view, &range, &stream), &stream, results);
    case 4: return znear_total(view, &range, ZNEAR_MAX, TEXT("load"), results);
    default:
        return znear_get(index, (znear_ids){.texts = (znear_text[]){model_text_id(1), model_text_id(2)}}, 2, &all,
                         results);
    }
}

static void fail_every_read(const char *kind, size_t queries) {
    long before = live_allocations();
    history history;
    history_begin(
        &history,
        &(history_plan){
            {ZNEAR_L2, 0, 2}, SCATTER_UNIFORM, 2000, 3, true, true, true, true, kind, .rebuilds_in_tidy = true});
    for (int step = 0; step < 4; step++) {
        if (step == 3) assert_ok(znear_settle(history.index));
        assert_ok(history_write(&history, 1500));
    }
    double points[2 * 600];
    for (size_t i = 0; i < queries; i++) history_draw_point(&history, points + 2 * i);
    for (int way = 0; way < 16; way++)
        for (size_t failing = 0, left;; failing++) {
            set_context("way %d, allocation %zu", way, failing);
            znear_results results = {0};
            scarcity_begin(failing);
            znear_status status = read_every_way(history.index, points, queries, way, &results);
            bool failed = scarcity_end(&left);
            assert_int_equal(status, failed ? ZNEAR_ENOMEM : ZNEAR_OK);
            znear_results_release(&results);
            if (!failed) break;
        }
    history_end(&history);
    assert_int_equal(live_allocations(), before);
}

/* An edge tree that cannot grow still answers, so a failure need not show. */
static void a_polygon_that_finds_no_memory_says_so_or_is_right(void **state) {
    (void)state;

    enum { SIDE = 40, TEETH = 100 };

    long before = live_allocations();
    double points[SIDE * SIDE][2], comb[2 * TEETH + 3][2] = {[2 * TEETH] = {SIDE, 0}, [2 * TEETH + 1] = {SIDE, -1}};
    for (int i = 0; i < SIDE * SIDE; i++) {
        points[i][0] = i % SIDE;
        points[i][1] = floor((double)i / SIDE);
    }
    for (int i = 0; i < 2 * TEETH; i++) {
        comb[i][0] = i * 0.2 + i % 2 * 10;
        comb[i][1] = i % 2 * SIDE;
    }
    uint64_t size = COUNT_OF(comb), one = 1;
    znear_range range = {{ZNEAR_POLYGON, 1, .polygons = {size, 1, 1, *comb, &size, &one, &one}}};
    znear_index *index;
    znear_results results = {0};
    assert_ok(znear_index_new(&(znear_config){.dimension = 2}, &index));
    assert_ok(
        znear_write(index, &(znear_batch){&(znear_change){.count = COUNT_OF(points), .points = *points}, 1}, NULL));
    assert_ok(znear_total(znear_live(index), &range, ZNEAR_COUNT, TEXT(""), &results));
    size_t wanted = results.counts[0], refusals = 0, left;
    assert_in_range(wanted, SIDE, SIDE * SIDE - SIDE);
    for (size_t failing = 0, failed = 1; failed; failing++) {
        znear_results_release(&results);
        znear_stream *stream;
        scarcity_begin(failing);
        znear_status status = znear_stream_range(znear_live(index), &range, &stream);
        if (status == ZNEAR_OK) status = znear_stream_next(stream, COUNT_OF(points), &results);
        znear_stream_free(stream);
        failed = scarcity_end(&left);
        refusals += status != ZNEAR_OK;
        assert_true(status == ZNEAR_OK ? results.count == wanted : failed && status == ZNEAR_ENOMEM);
    }
    assert_true(refusals > 3);
    znear_results_release(&results);
    znear_index_free(index);
    assert_int_equal(live_allocations(), before);
}

static void a_read_that_finds_no_memory_says_so(void **state) {
    (void)state;
    fail_every_read(NULL, 600);
    fail_every_read("kmeans", 3);
}

static void an_index_that_cannot_be_made_leaves_nothing(void **state) {
    (void)state;
    long before = live_allocations();
    znear_field fields[] = {{TEXT("a"), ZNEAR_INT, true}, {TEXT("b"), ZNEAR_TEXT, true}};
    znear_index *index = NULL;
    for (size_t failing = 0, left; index == NULL; failing++) {
        scarcity_begin(failing);
        znear_status status =
            znear_index_new(&(znear_config){.dimension = 16, .fields = fields, .field_count = 2}, &index);
        assert_int_equal(status, scarcity_end(&left) ? ZNEAR_ENOMEM : ZNEAR_OK);
        if (index != NULL) {
            assert_true(failing > 5);
            znear_index_free(index);
        }
        assert_int_equal(live_allocations(), before);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_finds_no_memory_changes_nothing),
        cmocka_unit_test(a_read_that_finds_no_memory_says_so),
        cmocka_unit_test(a_polygon_that_finds_no_memory_says_so_or_is_right),
        cmocka_unit_test(an_index_that_cannot_be_made_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
