/* The recall audit: its controller, fed outcomes, and the whole path, through a reader that misses on purpose. */
#include <unistd.h>

#include "index/audit/auditor.h"
#include "support/engine.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { K = 10, DIMENSION = 20, POINTS = 300, PATIENCE_MS = 120000 };

static randomness dice = {1};
static znear_results results;

/* ---- The controller ---- */

typedef struct workload {
    double asked, recall;
    int k; /* 1 is also a query that finds all of its answers or none */
} workload;

static void feed(caution *self, workload load) {
    int found = 0;
    for (int i = 0; i < load.k; i++) found += random_between(&dice, 0, 1) < load.recall;
    caution_observe(self, load.asked, (double)found / load.k);
}

CASE(noise_and_near_misses_raise_nothing) {
    const workload loads[] = {{0.9, 0.9, 10},   {0.9, 0.89, 10},  {0.9, 0.89, 1},     {0.9, 0.9, 1}, {0.99, 0.99, 1},
                              {0.99, 0.99, 10}, {0.5, 0.49, 100}, {0.999, 0.999, 10}, {0.1, 0.1, 1}};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        caution self = {0};
        for (int query = 0; query < 50000; query++) {
            feed(&self, loads[i]);
            expect(self.level == 0, "load %zu raised the level after %d queries", i, query);
        }
    }
}

CASE(a_shortfall_is_found_the_sooner_the_larger_it_is) {
    const struct {
        workload load;
        int within;
    } cases[] = {{{0.9, 0.5, 10}, 20},    {{0.9, 0.8, 10}, 120},   {{0.9, 0.8, 1}, 1500},
                 {{0.99, 0.97, 10}, 300}, {{0.99, 0.97, 1}, 6000}, {{0.1, 0.02, 10}, 800}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        caution self = {0};
        for (int query = 0; query < cases[i].within && self.level == 0; query++) feed(&self, cases[i].load);
        expect(self.level == 1, "case %zu was not found", i);
    }
}

CASE(one_bad_query_is_no_evidence) {
    caution self = {0};
    caution_observe(&self, 0.999, 0);
    assert_int_equal(self.level, 0);
}

CASE(caution_rises_to_exact_and_decays_with_a_surplus) {
    caution self = {0};
    for (int query = 0; query < 200; query++) caution_observe(&self, 0.9, 0.3);
    assert_int_equal(self.level, CAUTION_EXACT);
    for (int query = 0; query < 5000; query++) caution_observe(&self, 0.9, 0.92);
    assert_int_equal(self.level, CAUTION_EXACT); /* That is enough, but no surplus. */
    for (int query = 0; query < 1000; query++) caution_observe(&self, 0.9, 1);
    assert_int_equal(self.level, 0);
}

/* The kind misses `excess` times what it is allowed to, or if that is 0 always half, unless it is exact. */
static double mean_recall_in_a_closed_loop(double excess) {
    enum { QUERIES = 50000 };

    caution self = {0};
    double sum = 0;
    for (int query = 0; query < QUERIES; query++) {
        knn_limits limits = {.recall = 0.9};
        caution_apply(self.level, &limits);
        double recall = limits.exact ? 1 : excess > 0 ? 1 - excess * (1 - limits.recall) : 0.5;
        feed(&self, (workload){0.9, recall, K});
        sum += recall;
    }
    return sum / QUERIES;
}

CASE(a_closed_loop_settles_at_the_recall_asked_for) {
    assert_near(mean_recall_in_a_closed_loop(1), 0.9, 0.001);
    assert_near(mean_recall_in_a_closed_loop(3), 0.925, 0.005);
    assert_near(mean_recall_in_a_closed_loop(7), 0.9125, 0.005);
    assert_true(mean_recall_in_a_closed_loop(0) > 0.98);
}

CASE(ties_count_as_found_but_hide_no_miss) {
    assert_int_equal(count_matches(POINT(1, 2, 2), 3, POINT(1, 2, 2), 3), 3);
    assert_int_equal(count_matches(POINT(1, 2, 2), 3, POINT(2, 2, 2), 3), 2);
    assert_int_equal(count_matches(POINT(-3, -2, -1), 3, POINT(-3, -1, 0), 3), 2);
    assert_int_equal(count_matches(POINT(1, 2, 3), 3, POINT(3), 1), 1);
    assert_int_equal(count_matches(POINT(1), 1, NULL, 0), 0);
}

/* ---- The whole path ---- */

/* Only searches move this clock, so what the audit earns and spends is the same on any machine. */
static _Thread_local double own_seconds;
static const double approximate_seconds = 1e-3, exact_seconds = 2e-2;

double __wrap_thread_seconds(void); // NOLINT(bugprone-reserved-identifier)

double __wrap_thread_seconds(void) { // NOLINT(bugprone-reserved-identifier)
    return own_seconds;
}

static pthread_t main_thread;
static const kind_reader *true_reader;
static knn_limits limits_seen; /* by the latest search on the main thread */
static _Atomic double enough;  /* a search at a lower recall loses its farther half */
static atomic_int scans;       /* that audits have begun */
static atomic_bool scans_hang; /* until their watch speaks */

static znear_status lossy_nearest(search *search, const knn_batch *batch) {
    const knn_limits *limits = batch->limits;
    bool is_audit = !pthread_equal(pthread_self(), main_thread);
    if (!is_audit) limits_seen = *limits;
    own_seconds += (double)batch->count * (limits->exact ? exact_seconds : approximate_seconds);
    if (is_audit && limits->exact) scans++;
    while (is_audit && limits->exact && scans_hang) {
        TRY(watch_check(search->watch));
        usleep(1000);
    }
    TRY(true_reader->nearest(search, batch)); /* It is exact among so few points. */
    for (size_t i = 0; i < batch->count && !limits->exact && limits->recall < enough; i++) batch->counts[i] /= 2;
    return ZNEAR_OK;
}

static double points[POINTS][DIMENSION];

static znear_index *lossy_index(bool rebuilds_in_tidy, double recall_needed) {
    static kind lossy_kind;
    static kind_reader lossy_reader;
    znear_index *index = new_index((znear_config){DIMENSION, .kind = "kmeans", .rebuilds_in_tidy = rebuilds_in_tidy});
    index_context *context = &index->live.store->context;
    true_reader = context->kind->reader;
    lossy_reader = *true_reader;
    lossy_reader.nearest = lossy_nearest;
    lossy_kind = *context->kind;
    lossy_kind.reader = &lossy_reader;
    context->kind = &lossy_kind;
    enough = recall_needed;
    scans = 0;
    scans_hang = false;

    znear_text tags[POINTS];
    for (size_t i = 0; i < POINTS; i++) {
        tags[i] = TEXT(i < 3 ? "rare" : "common");
        for (int axis = 0; axis < DIMENSION; axis++) points[i][axis] = (float)random_between(&dice, 0, 1);
    }
    znear_column tag = {TEXT("tag"), ZNEAR_TEXT, .texts = tags};
    assert_ok(write_one(index, (znear_change){.count = POINTS, .points = points[0], &tag, 1}));
    assert_ok(znear_settle(index));
    return index;
}

static znear_method method_of(znear_index *index) {
    znear_method method;
    znear_explain(znear_live(index), &method);
    return method;
}

static void search_at(const znear_view *view, double recall, size_t count) {
    assert_ok(znear_nearest(view, &(znear_query){K, .recall = recall}, points[0], count, &results));
}

/* Does `step` until the condition holds. */
#define AWAIT(condition, step)                                                                                         \
    for (int waited = 0; !(condition); waited++) {                                                                     \
        expect(waited < PATIENCE_MS, "gave up on %s", #condition);                                                     \
        step;                                                                                                          \
        usleep(1000);                                                                                                  \
    }

static void await_audited(znear_index *index, size_t count) {
    assert_ok(znear_tidy(index, 0, 1, NULL));
    AWAIT(method_of(index).audited >= count && !znear_measure(index).has_snapshots,
          assert_ok(znear_tidy(index, 0, 1, NULL)));
}

CASE(only_searches_with_a_recall_below_1_are_audited_and_figures_outlast_a_rebuild) {
    znear_index *index = lossy_index(true, 0.9);
    const znear_view *live = znear_live(index);
    search_at(live, 0, 20);
    search_at(live, 1, 20);
    assert_ok(znear_nearest(live, &(znear_query){K, .checks = 50}, points[0], 20, &results));
    search_at(live, 0.8, 1);
    search_at(live, 0.9, 3);
    znear_method method = method_of(index);
    assert_true(method.audited == 0 && method.recall == 0 && method.recall_asked == 0); /* They wait for a tidy. */
    await_audited(index, 4);
    assert_ok(znear_put(index, 0, points[1]));
    assert_ok(znear_settle(index));
    method = method_of(index);
    assert_int_equal(method.audited, 4);
    assert_near(method.recall, (0.5 + 3) / 4, 1e-12);
    assert_near(method.recall_asked, (0.8 + 3 * 0.9) / 4, 1e-12);
    znear_index_free(index);
}

CASE(a_sample_has_its_own_copy_of_its_filter_cap_and_token) {
    znear_index *index = lossy_index(true, 1);
    const znear_view *live = znear_live(index);
    char expression[] = "tag in $1", word[] = "rare", token[ZNEAR_MAX_TOKEN_BYTES];
    znear_text member = TEXT(word);
    znear_list lists[] = {{ZNEAR_TEXT}, {ZNEAR_TEXT, 1, .texts = &member}};
    znear_value parameters[] = {{ZNEAR_LIST, .list = &lists[0]}, {ZNEAR_LIST, .list = &lists[1]}};
    znear_query each = {K, .where = {TEXT(expression), parameters, 1}, .recall = 0.9, .parameters_per_point = true};
    assert_ok(znear_nearest(live, &each, points[0], 2, &results)); /* None to find, which tells nothing; 1 of 3. */

    znear_query one = {K, .where = {TEXT(expression), parameters + 1, 1}, .recall = 0.9};
    one.except.numbers = &(uint64_t){1};
    assert_ok(znear_nearest(live, &one, points[0], 1, &results)); /* 1 of 2 */
    assert_ok(
        znear_nearest(live, &(znear_query){K, .capped = true, .recall = 0.9}, points[0], 1, &results)); /* 0 of 1 */

    znear_query page = {POINTS - 5, .paged = true};
    assert_ok(znear_nearest(live, &page, points[0], 1, &results));
    page.after = (znear_text){memcpy(token, results.after.bytes, results.after.size), results.after.size};
    page.recall = 0.9;
    assert_ok(znear_nearest(live, &page, points[0], 1, &results)); /* 2 of 5 */

    memset(expression, '?', strlen(expression));
    memset(word, '?', strlen(word));
    memset(lists, 0, sizeof lists);
    await_audited(index, 4);
    assert_int_equal(method_of(index).audited, 4);
    assert_near(method_of(index).recall, (1.0 / 3 + 1.0 / 2 + 0 + 2.0 / 5) / 4, 1e-12);
    znear_index_free(index);
}

CASE(searches_alone_raise_the_effort_and_lower_it_again) {
    znear_index *index = lossy_index(false, 0.97);
    const znear_view *live = znear_live(index);
    AWAIT(limits_seen.recall > 0.97, search_at(live, 0.9, POINTS));
    assert_near(limits_seen.recall, 0.975, 1e-12);
    assert_true(results.counts[0] == K && results.guarantee == ZNEAR_RECALL && results.bound == 0.9);
    assert_contains(method_of(index).text, "1/4 of the misses");

    enough = 1;
    AWAIT(limits_seen.exact, search_at(live, 0.9, POINTS));
    assert_true(results.counts[0] == K && results.guarantee == ZNEAR_RECALL && results.bound == 0.9);

    enough = 0;
    AWAIT(limits_seen.recall == 0.5, search_at(live, 0.5, POINTS));
    znear_index_free(index);
}

CASE(audits_take_a_fiftieth_of_the_time) {
    enum { QUERIES = 64000, EARLY = 8 };

    znear_index *index = lossy_index(true, 0);
    for (int query = 1; query <= QUERIES; query++) {
        search_at(znear_live(index), 0.9, 1);
        if (query == EARLY) await_audited(index, EARLY);
        if (query % 4000 == 0) await_audited(index, 0);
    }
    double share = (scans - EARLY) * (approximate_seconds + exact_seconds) / (QUERIES * approximate_seconds);
    expect(share > 0.005 && share < 0.022, "the audit took a share of %g", share);
    znear_index_free(index);
}

CASE(an_endless_audit_holds_up_nothing_and_stops_when_told) {
    znear_index *index = lossy_index(false, 0);
    znear_view *snapshot;
    scans_hang = true;
    search_at(znear_live(index), 0.9, 1);
    AWAIT(scans == 1, (void)0);
    assert_ok(znear_put(index, 0, points[1]));
    assert_ok(znear_tidy(index, 0, 1, NULL));
    znear_stop_rebuild(index);
    AWAIT(!znear_measure(index).has_snapshots, (void)0);

    assert_ok(znear_snapshot_take(index, &snapshot));
    AWAIT(scans == 2, search_at(snapshot, 0.9, POINTS));
    znear_index_free(index);
    search_at(snapshot, 0.9, POINTS); /* A snapshot outlives its index, and starts no more audits. */
    znear_snapshot_release(snapshot);
    assert_int_equal(scans, 2);
}

static int release_results(void **state) {
    znear_results_release(&results);
    return state == NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_and_near_misses_raise_nothing),
        cmocka_unit_test(a_shortfall_is_found_the_sooner_the_larger_it_is),
        cmocka_unit_test(one_bad_query_is_no_evidence),
        cmocka_unit_test(caution_rises_to_exact_and_decays_with_a_surplus),
        cmocka_unit_test(a_closed_loop_settles_at_the_recall_asked_for),
        cmocka_unit_test(ties_count_as_found_but_hide_no_miss),
        cmocka_unit_test(only_searches_with_a_recall_below_1_are_audited_and_figures_outlast_a_rebuild),
        cmocka_unit_test(a_sample_has_its_own_copy_of_its_filter_cap_and_token),
        cmocka_unit_test(searches_alone_raise_the_effort_and_lower_it_again),
        cmocka_unit_test(audits_take_a_fiftieth_of_the_time),
        cmocka_unit_test(an_endless_audit_holds_up_nothing_and_stops_when_told),
    };
    main_thread = pthread_self();
    return cmocka_run_group_tests(tests, NULL, release_results);
}
