/* A batch that runs out of memory at any of its rows is undone, and upkeep that does loses nothing. */
#include "base/base.h"
#include "lib/fleet.h"
#include "lib/internals.h"
#include "support/scarcity.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap chooses these names.
znear_status __real_buffer_grow(buffer *buffer, size_t bytes), __wrap_buffer_grow(buffer *buffer, size_t bytes);

static const buffer *always_full;

/* The engine allocates so seldom that few rows could fail. An undo log that seems full grows at every row. */
znear_status __wrap_buffer_grow(buffer *buffer, size_t bytes) {
    znear_status status = __real_buffer_grow(buffer, bytes);
    if (status == ZNEAR_OK && buffer == always_full) buffer->capacity = 0;
    return status;
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

enum { SIZE = 500, ROWS = 90, MOST_CHANGES = 3 };

/* A batch that the model has taken and the index has not. */
typedef struct attempt {
    fleet_change drawn[MOST_CHANGES];
    znear_change changes[MOST_CHANGES];
    size_t count;
    model after;
    znear_outcome outcome;
} attempt;

/* Leaves the history's model as it was. */
static void attempt_draw(attempt *attempt, history *history, const fleet_order orders[MOST_CHANGES]) {
    model before = model_copy(&history->model);
    for (attempt->count = 0; attempt->count < MOST_CHANGES && orders[attempt->count].count > 0; attempt->count++) {
        fleet_draw(history, &orders[attempt->count], &attempt->drawn[attempt->count]);
        attempt->changes[attempt->count] = attempt->drawn[attempt->count].change;
    }
    attempt->after = history->model;
    attempt->outcome = (znear_outcome){0};
    history->model = before;
}

static void attempt_end(attempt *attempt, history *history, bool written) {
    model dropped = written ? history->model : attempt->after;
    if (written) history->model = attempt->after;
    free(dropped.points);
    for (size_t i = 0; i < attempt->count; i++) fleet_change_release(&attempt->drawn[i]);
}

static void expect_same_description(znear_index *index, const znear_info *before, const znear_type *types) {
    znear_info after = info_of(index);
    assert_int_equal(after.stored, before->stored);
    assert_int_equal(after.expiring, before->expiring);
    assert_int_equal(after.config.next_id, before->config.next_id);
    assert_int_equal(after.config.field_count, before->config.field_count);
    for (size_t i = 0; i < after.config.field_count; i++) assert_int_equal(after.config.fields[i].type, types[i]);
}

/* Fails one allocation. Returns whether the batch was written. */
static bool attempt_write(attempt *attempt, history *history, size_t failing) {
    znear_info before = info_of(history->index);
    znear_type types[FIELD_COUNT + 1] = {0};
    for (size_t i = 0; i < before.config.field_count; i++) types[i] = before.config.fields[i].type;
    size_t left;
    always_full = drop_undo_log(history->index);
    scarcity_begin(failing);
    znear_status status =
        znear_write(history->index, &(znear_batch){attempt->changes, attempt->count}, &attempt->outcome);
    bool struck = scarcity_end(&left);
    always_full = NULL;
    if (status == ZNEAR_OK) return true;
    expect(struck && status == ZNEAR_ENOMEM, "the write failed: %s", znear_error());
    expect_same_description(history->index, &before, types);
    assert_ok(znear_check(history->index));
    history_check_get(history);
    return false;
}

typedef struct scenario {
    const char *name;
    fleet_order orders[MOST_CHANGES];
    int leaves; /* the sign of the change in their number, if that is the point */
} scenario;

#define MOVES(...)                                                                                                     \
    { ZNEAR_UPDATE, ROWS, .shuffled = true, __VA_ARGS__ }

/* Each starts from an index of the first SIZE * 3 / 4 points, with narrow values and no expiry. */
static const scenario scenarios[] = {
    {"short moves", {MOVES(.stride = STRIDE_SHORT, .fields = ALL_FIELDS)}},
    {"moves to other leaves", {MOVES(.stride = STRIDE_LEAF), MOVES(.stride = STRIDE_FAR, .fields = 1)}},
    {"a new field", {MOVES(.stride = STRIDE_MIXED, .new_field = true)}},
    {"the first expiry", {MOVES(.stride = STRIDE_MIXED, .expires = true)}},
    {"ints widen to doubles", {MOVES(.stride = STRIDE_MIXED, .fields = ALL_FIELDS, .fractional = true)}},
    {"columns widen", {MOVES(.stride = STRIDE_MIXED, .fields = ALL_FIELDS, .wide = true)}},
    {"splits", {{ZNEAR_PUT, SIZE / 3, SIZE * 2 / 3, .stride = STRIDE_DEPOT, .fields = ALL_FIELDS, .wide = true}}, 1},
    {"merges", {{ZNEAR_DELETE, SIZE * 2 / 3}}, -1},
    {"leaves empty", {{ZNEAR_DELETE_WHERE, 1}, {ZNEAR_DELETE_WHERE, 1}, MOVES(.stride = STRIDE_SHORT)}},
    {"a point changes, goes and comes back",
     {{ZNEAR_UPDATE, ROWS / 2, .stride = STRIDE_MIXED, .fields = ALL_FIELDS, .wide = true},
      {ZNEAR_DELETE, ROWS / 2},
      {ZNEAR_PUT, ROWS / 2, .stride = STRIDE_MIXED, .fields = 4, .wide = true, .expires = true}}},
};

static void begin_fleet(history *history, size_t size, size_t stored, uint64_t number, bool text_ids, bool indexed) {
    history_plan plan =
        plan_for((oracle_space){number % 3 == 0 ? ZNEAR_GEO : ZNEAR_L2, 0, 2}, SCATTER_UNIFORM, size, number);
    plan.fields = true;
    plan.text_ids = text_ids;
    plan.indexed = indexed;
    history_begin(history, &plan);
    fleet_write(history, (fleet_order){ZNEAR_PUT, stored, .stride = STRIDE_FAR, .fields = ALL_FIELDS});
}

static void fail_at_every_point(const scenario *scenario, size_t number, bool under_snapshot) {
    history history;
    past past = {0};
    begin_fleet(&history, SIZE, SIZE * 3 / 4, number, number % 2 == under_snapshot, number % 4 == 1);
    if (under_snapshot) past_take(&past, &history);
    /* Under the snapshot this leaves some blocks shared and some the writer's own. */
    fleet_write(&history, (fleet_order){ZNEAR_UPDATE, 8, .stride = STRIDE_SHORT, .fields = 1});
    size_t leaves = census_of(history.index).leaves, failing = 0;
    attempt attempt;
    attempt_draw(&attempt, &history, scenario->orders);
    for (;; failing++) {
        set_context("%s, snapshot %d, allocation %zu", scenario->name, under_snapshot, failing);
        if (attempt_write(&attempt, &history, failing)) break;
        if (failing % 16 == 5) fleet_check(&history);
        if (failing % 16 == 13 && under_snapshot) past_check(&past, &history);
    }
    attempt_end(&attempt, &history, true);
    assert_in_range(attempt.outcome.applied, ROWS / 2, failing); /* Each row had its turn to fail. */
    if (scenario->leaves > 0) assert_true(census_of(history.index).leaves > leaves + 2);
    if (scenario->leaves < 0) assert_true(census_of(history.index).leaves < leaves - 2);
    fleet_check(&history);
    if (under_snapshot) past_check(&past, &history);
    past_release(&past);
    history_end(&history);
}

CASE(a_batch_that_fails_at_any_row_changes_nothing) {
    long before = live_allocations();
    for (size_t i = 0; i < 2 * COUNT_OF(scenarios); i++) {
        fail_at_every_point(&scenarios[i / 2], i / 2 + setting("ZNEAR_SEED", 0), i % 2 == 1);
        assert_int_equal(live_allocations(), before);
    }
}

/* Values change in the base, some points move out of it, and some go from each layer. */
CASE(a_failed_batch_leaves_a_base_its_values_and_postings) {
    static const fleet_order orders[MOST_CHANGES] = {
        {ZNEAR_UPDATE, ROWS / 3, .shuffled = true, .fields = ALL_FIELDS, .wide = true, .fractional = true,
         .expires = true},
        {ZNEAR_UPDATE, ROWS / 3, .stride = STRIDE_MIXED, .fields = ALL_FIELDS},
        {ZNEAR_DELETE, ROWS / 3, ROWS / 6}};
    static const char *const kinds[] = {"array", "kmeans", "kdtree"};
    long before = live_allocations();
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        history history;
        past past = {0};
        history_begin(&history, &(history_plan){{ZNEAR_L2, 0, 2},
                                                SCATTER_UNIFORM,
                                                SIZE / 2,
                                                i,
                                                i % 3 == 1,
                                                true,
                                                true,
                                                false,
                                                kinds[i / 2],
                                                .rebuilds_in_tidy = true});
        fleet_write(&history,
                    (fleet_order){ZNEAR_PUT, SIZE / 2, .stride = STRIDE_FAR, .fields = ALL_FIELDS, .wide = true});
        assert_ok(znear_settle(history.index));
        if (i % 2 == 1) past_take(&past, &history);
        fleet_write(&history, (fleet_order){ZNEAR_UPDATE, ROWS / 2, .fields = 1});
        attempt attempt;
        attempt_draw(&attempt, &history, orders);
        size_t failing = 0;
        for (;; failing++) {
            set_context("%s, snapshot %zu, allocation %zu", kinds[i / 2], i % 2, failing);
            if (attempt_write(&attempt, &history, failing)) break;
            if (failing % 16 == 5) fleet_check(&history);
        }
        attempt_end(&attempt, &history, true);
        assert_in_range(attempt.outcome.applied, ROWS / 2, failing);
        fleet_check(&history);
        if (past.snapshot != NULL) past_check(&past, &history);
        past_release(&past);
        history_end(&history);
        assert_int_equal(live_allocations(), before);
    }
}

static fleet_order draw_order(randomness *random, size_t size, bool late) {
    fleet_order order = {.count = 1 + random_below(random, one_in(random, 3) ? size : 50),
                         .first = random_below(random, size)};
    if (one_in(random, 3)) {
        order.action = one_in(random, 3) ? ZNEAR_DELETE : ZNEAR_DELETE_WHERE;
        return order;
    }
    order.action = one_in(random, 2) ? ZNEAR_PUT : ZNEAR_UPDATE;
    order.stride = (stride)(STRIDE_SHORT + random_below(random, STRIDE_MIXED));
    order.fields = (unsigned)random_below(random, ALL_FIELDS + 1);
    order.wide = one_in(random, 2);
    order.expires = one_in(random, 4);
    order.new_field = late && one_in(random, 4);
    order.fractional = late && one_in(random, 4);
    return order;
}

/* Large enough that nodes split and merge too. Half of the indexes start with one point. */
CASE(failed_batches_among_good_ones_leave_no_trace) {
    enum { LARGER = 1600, STEPS = 60 };

    long before = live_allocations();
    for (unsigned traits = 0; traits < 4; traits++) {
        history history;
        past past = {0};
        randomness *random = &history.random;
        begin_fleet(&history, LARGER, traits < 2 ? LARGER : 1, traits, traits % 2 == 1, traits == 3);
        size_t refusals = 0;
        for (int step = 0; step < STEPS; step++) {
            set_context("traits %u, step %d", traits, step);
            fleet_order orders[MOST_CHANGES];
            size_t rows = 0;
            for (int i = 0; i < MOST_CHANGES; i++) {
                orders[i] = draw_order(random, LARGER, step > STEPS / 2);
                rows += orders[i].count;
            }
            attempt attempt;
            attempt_draw(&attempt, &history, orders);
            bool written = attempt_write(&attempt, &history, random_below(random, rows * 3 / 2));
            attempt_end(&attempt, &history, written);
            refusals += !written;
            history.model.now += 5;
            if (written) fleet_check(&history);
            if (step % 10 == 2) past_take(&past, &history);
            if (step % 10 == 7) past_check(&past, &history);
            if (step % 10 == 7) past_release(&past);
        }
        assert_in_range(refusals, STEPS / 6, STEPS - 5);
        history_end(&history);
        assert_int_equal(live_allocations(), before);
    }
}

/* ---- Upkeep ---- */

/* Tidies until several calls in a row find nothing to do. If `scarce`, every step is first tried with each of its
 * allocations failing. Returns how many calls failed. */
static size_t tidy_fully(history *history, bool scarce) {
    size_t refusals = 0;
    for (size_t idle = 0, failing = 0, calls = 0; idle < 3; calls++) {
        expect(calls < 5000, "upkeep does not end");
        size_t done, left;
        scarcity_begin(scarce ? failing : INT32_MAX);
        znear_status status = znear_tidy(history->index, 0, 2000, &done);
        bool struck = scarcity_end(&left);
        expect(status == ZNEAR_OK || (struck && status == ZNEAR_ENOMEM), "upkeep failed: %s", znear_error());
        refusals += status != ZNEAR_OK;
        failing = struck ? failing + 1 : 0;
        idle = done == 0 && !struck ? idle + 1 : 0;
        if (struck && failing <= 2) assert_ok(znear_check(history->index));
    }
    return refusals;
}

static size_t count_live(const model *model) {
    size_t live = 0;
    for (size_t i = 0; i < model->size; i++) live += model_is_live(model, i);
    return live;
}

/* Moves every point under a snapshot, which leaves a whole copy of the index as holes once it goes. */
static void churn(history *history, bool expires) {
    znear_view *snapshot;
    assert_ok(znear_snapshot_take(history->index, &snapshot));
    fleet_write(history, (fleet_order){ZNEAR_UPDATE, history->model.size, .stride = STRIDE_MIXED, .fields = ALL_FIELDS,
                                       .wide = true, .expires = expires});
    znear_snapshot_release(snapshot);
}

CASE(upkeep_after_churn_gives_memory_back_and_keeps_every_point) {
    enum { LARGE = 30000 };

    long before = live_allocations();
    for (unsigned scarce = 0; scarce < 2; scarce++) {
        history history;
        begin_fleet(&history, LARGE, LARGE, 1, scarce == setting("ZNEAR_SEED", 1) % 2, false);
        set_context("scarce %u, compaction", scarce);
        churn(&history, false);
        churn(&history, true);
        assert_ok(znear_tidy(history.index, 0, 1, NULL)); /* It frees what the snapshot held. */
        size_t holes = census_of(history.index).holes;
        size_t refusals = tidy_fully(&history, scarce);
        assert_in_range(census_of(history.index).holes, 0, holes * 2 / 3);
        assert_true(!scarce || refusals > 0);
        fleet_check(&history);

        set_context("scarce %u, expiry under a snapshot", scarce);
        past past = {0};
        past_take(&past, &history);
        history.model.now += 100;
        refusals = tidy_fully(&history, scarce);
        assert_true(!scarce || refusals > 0);
        assert_in_range(count_live(&history.model), LARGE / 2, LARGE * 3 / 4);
        assert_int_equal(info_of(history.index).stored, count_live(&history.model));
        past_check(&past, &history);
        past_release(&past);

        set_context("scarce %u, an index that is mostly holes", scarce);
        fleet_write(&history, (fleet_order){ZNEAR_DELETE, LARGE * 9 / 10});
        history.model.now += 200;
        size_t bytes = info_of(history.index).bytes;
        refusals = tidy_fully(&history, scarce);
        assert_true(!scarce || refusals > 0);
        assert_in_range(info_of(history.index).bytes, 1, bytes / 4);
        assert_int_equal(info_of(history.index).stored, count_live(&history.model));
        fleet_check(&history);
        history_end(&history);
        assert_int_equal(live_allocations(), before);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_that_fails_at_any_row_changes_nothing),
        cmocka_unit_test(a_failed_batch_leaves_a_base_its_values_and_postings),
        cmocka_unit_test(failed_batches_among_good_ones_leave_no_trace),
        cmocka_unit_test(upkeep_after_churn_gives_memory_back_and_keeps_every_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
