/* Watches beside the random histories of every metric and scatter, and with each allocation failing in turn. */
#include "lib/history.h"
#include "support/scarcity.h"
#include "znear_watcher.h"

enum { WATCHES = 6, SIZE = 600 };

typedef struct replica {
    bool open, synced;
    znear_watch_query query;
    drawn_regions drawn;
    uint64_t filter_seed; /* these two draw the same filter again, for its verdicts on a later model */
    model at_start;
    size_t origin;
    uint64_t origin_number;
    znear_text origin_text;
    bool inside[SIZE];
} replica;

typedef struct watched_history {
    history history;
    znear_watcher *watcher;
    replica replicas[WATCHES];
    size_t ended;
} watched_history;

static void draw_filter(const model *model, const replica *watch, model_filter *filter) {
    model_filter_redraw(filter, &watch->at_start, model, &(randomness){watch->filter_seed},
                        watch->filter_seed % 2 == 0);
}

static bool follows(const replica *watch) {
    return watch->query.near_id.numbers != NULL || watch->query.near_id.texts != NULL;
}

static void draw_query(history *history, replica *watch, size_t which) {
    randomness *random = &history->random;
    znear_watch_query *query = &watch->query;
    free(watch->at_start.points);
    *watch = (replica){.filter_seed = random_bits(random), .at_start = model_copy(&history->model)};
    watch->origin = random_below(random, SIZE);
    do history_draw_regions(history, &watch->drawn, false);
    while (which % 3 > 0 && watch->drawn.regions.shape != ZNEAR_BALL);
    keep_first_regions(&watch->drawn.regions, 1);
    query->moves = true;
    query->select = (znear_select){.points = true, .expiry = true, .all_fields = true};
    if (which % 3 == 0) {
        query->region = watch->drawn.regions;
        return;
    }
    watch->origin_number = model_number(watch->origin);
    watch->origin_text = model_text_id(watch->origin);
    if (one_in(random, 2))
        query->point = watch->drawn.regions.centres;
    else if (history->model.text_ids)
        query->near_id.texts = &watch->origin_text;
    else
        query->near_id.numbers = &watch->origin_number;
    query->k = which % 3 == 1 ? 0 : 1 + random_below(random, one_in(random, 4) ? 100 : 8);
    query->capped = query->k == 0 || one_in(random, 3);
    query->within = query->capped ? watch->drawn.regions.radii[0] : 0;
}

/* Allocations may fail only while the engine runs. */
static struct {
    bool armed;
    size_t successes;
} scarce;

static void enter_engine(void) {
    if (scarce.armed) scarcity_begin(scarce.successes);
}

static void leave_engine(void) {
    if (scarce.armed) scarce.armed = !scarcity_end(&scarce.successes);
}

static znear_status write_in_engine(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    enter_engine();
    znear_status status = znear_write(index, batch, outcome);
    leave_engine();
    return status;
}

static void reopen(watched_history *self, size_t which) {
    replica *watch = &self->replicas[which];
    model_filter filter;
    znear_watcher_remove(self->watcher, which);
    draw_query(&self->history, watch, which);
    draw_filter(&self->history.model, watch, &filter);
    watch->query.where = model_filter_source(&filter);
    bool may_fail = scarce.armed;
    enter_engine();
    znear_status status = znear_watcher_add(self->watcher, which, self->history.index, &watch->query);
    leave_engine();
    expect(status == ZNEAR_OK || (may_fail && status == ZNEAR_ENOMEM), "%s", znear_error());
    watch->open = status == ZNEAR_OK;
    assert_int_equal(znear_watcher_has(self->watcher, which), watch->open);
    watch->query.where = (znear_filter){0};
    free(filter.passes);
}

static bool read_part(watched_history *self) {
    znear_events events;
    enter_engine();
    bool has_any = znear_watcher_next(self->watcher, &events);
    leave_engine();
    if (!has_any) return false;
    replica *watch = &self->replicas[events.watch];
    if (events.ending != ZNEAR_OK) {
        assert_int_equal(events.ending, ZNEAR_ENOMEM);
        watch->open = false;
        self->ended++;
    }
    for (size_t row = 0; row < events.rows.count; row++) {
        size_t which = model_row_id(&self->history.model, &events.rows, row);
        assert_int_equal(watch->inside[which], events.kinds[row] != ZNEAR_ENTER);
        watch->inside[which] = events.kinds[row] != ZNEAR_EXIT;
        if (!watch->synced) model_check_details(&self->history.model, &events.rows, row);
    }
    watch->synced |= events.synced;
    return true;
}

/* No member is surely farther than a match that is none, and there are k of them if that many surely match. */
static void check_replica(const model *model, const replica *watch) {
    const znear_watch_query *query = &watch->query;
    const double *centre = follows(watch) ? model->points[watch->origin].at : query->point;
    double cap = query->capped ? query->within : INFINITY;
    znear_regions region = centre != NULL ? (znear_regions){ZNEAR_BALL, 1, centre, &cap} : query->region;
    if (centre != NULL && !query->capped) region = (znear_regions){0};
    model_filter filter;
    draw_filter(model, watch, &filter);
    size_t members = 0;
    long double farthest_member = -INFINITY, nearest_other = INFINITY;
    for (size_t i = 0; i < model->size; i++) {
        const double *at = model->points[i].at;
        bool counts = model_is_live(model, i) && filter.passes[i] &&
                      (!follows(watch) || (i != watch->origin && model_is_live(model, watch->origin)));
        membership place = !counts                            ? SURELY_OUT
                           : region.shape == ZNEAR_EVERYWHERE ? SURELY_IN
                                                              : region_membership(model, &region, 0, at);
        expect(!watch->inside[i] || place != SURELY_OUT, "point %zu is no member of %zu nearest, %s", i, query->k,
               filter.text);
        expect(watch->inside[i] || place != SURELY_IN || query->k > 0, "point %zu is missing", i);
        members += watch->inside[i];
        if (query->k == 0 || place == SURELY_OUT) continue;
        long double distance = oracle_distance(&model->space, centre, at);
        long double slack = oracle_tolerance_between(&model->space, centre, at, distance);
        if (watch->inside[i]) farthest_member = fmaxl(farthest_member, distance - slack);
        if (!watch->inside[i] && place == SURELY_IN) nearest_other = fminl(nearest_other, distance + slack);
    }
    free(filter.passes);
    if (query->k == 0) return;
    expect(members == query->k || (members < query->k && isinf(nearest_other)), "there are %zu members", members);
    expect(farthest_member <= nearest_other, "a nearer point is left out");
}

static void check_replicas(watched_history *self) {
    enter_engine();
    znear_advance(self->history.index);
    leave_engine();
    while (read_part(self)) continue;
    for (const replica *watch = self->replicas; watch != self->replicas + WATCHES; watch++) {
        if (!watch->open) continue;
        assert_true(watch->synced);
        check_replica(&self->history.model, watch);
    }
}

/* Returns the number of watches that ended. */
static size_t run_watched(const history_plan *plan, int steps, size_t rows) {
    watched_history self = {0};
    history *history = &self.history;
    history_begin(history, plan);
    assert_ok(znear_watcher_new(NULL, &self.watcher));
    assert_ok(history_write(history, SIZE * 3 / 4));
    history->write = write_in_engine;
    for (int step = 0; step < steps; step++) {
        if (plan->precision == ZNEAR_DOUBLE_PRECISION && step == 4) history->draws_floats = false;
        for (size_t i = 0; i < WATCHES; i++)
            if (!self.replicas[i].open || one_in(&history->random, 12)) reopen(&self, i);
        check_replicas(&self);
        bool may_fail = scarce.armed;
        assert_true(history_write(history, one_in(&history->random, 3) ? 1 : rows) == ZNEAR_OK || may_fail);
        history->model.now += (int64_t)random_below(&history->random, 12);
        if (plan->kind != NULL && step % 4 == 1) assert_ok(znear_settle(history->index));
        check_replicas(&self);
    }
    if (plan->seed % 2) znear_watcher_free(self.watcher);
    history_end(history);
    if (plan->seed % 2 == 0) znear_watcher_free(self.watcher);
    for (size_t i = 0; i < WATCHES; i++) free(self.replicas[i].at_start.points);
    return self.ended;
}

static void replaying_events_gives_the_answer_in_every_space(void **state) {
    static const struct {
        const char *kind;
        oracle_space space;
    } trials[] = {
        {NULL, {ZNEAR_GEO, 0, 2}},         {NULL, {ZNEAR_L2, 0, 3}},      {NULL, {ZNEAR_L1, 0, 1}},
        {NULL, {ZNEAR_MINKOWSKI, 3, 4}},   {NULL, {ZNEAR_COSINE, 0, 3}},  {"kdtree", {ZNEAR_GEO, 0, 2}},
        {"shifted", {ZNEAR_LINF, 0, 2}},   {"kmeans", {ZNEAR_L2, 0, 24}}, {"auto", {ZNEAR_DOT, 0, 17}},
        {"forest", {ZNEAR_COSINE, 0, 33}},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(trials) * SCATTER_COUNT; i += 2) {
        size_t turn = i + setting("ZNEAR_SEED", 1);
        history_plan plan =
            plan_for(trials[turn / SCATTER_COUNT % COUNT_OF(trials)].space, turn % SCATTER_COUNT, SIZE, i);
        plan.kind = trials[turn / SCATTER_COUNT % COUNT_OF(trials)].kind;
        set_context("metric %d, scatter %d, seed %zu", plan.space.metric, plan.scatter, (size_t)plan.seed);
        assert_int_equal(run_watched(&plan, 10, SIZE / 4), 0);
    }
}

static void a_watch_that_finds_no_memory_ends_and_the_others_stay_right(void **state) {
    (void)state;
    long before = live_allocations();
    size_t ended = 0;
    scarce.armed = false;
    for (size_t failing = 0; !scarce.armed; failing += 1 + failing / 150) {
        set_context("allocation %zu", failing);
        scarce.armed = true;
        scarce.successes = failing;
        ended +=
            run_watched(&(history_plan){{ZNEAR_L2, 0, 2}, SCATTER_UNIFORM, SIZE, 7, true, true, false, true}, 3, 60);
        assert_int_equal(live_allocations(), before);
    }
    scarce.armed = false;
    assert_true(ended > 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replaying_events_gives_the_answer_in_every_space),
        cmocka_unit_test(a_watch_that_finds_no_memory_ends_and_the_others_stay_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
