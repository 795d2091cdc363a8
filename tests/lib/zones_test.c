/* Zone sets against a scan of a plain model. Coordinates are small integers, so the model's arithmetic is exact and
 * many points lie on edges. */
#include "support/engine.h"
#include "support/scarcity.h"
#include "znear_host.h"

enum { ZONES = 120, POINTS = 150, SIDE = 60, MOST_ROWS = 24, MOST_CHANGES = 3, START = 1000 };

/* A ball has a centre and a radius, a box two corners, and a polygon is a triangle that winds left. */
typedef struct zone {
    znear_shape shape; /* ZNEAR_EVERYWHERE if there is no such zone */
    double numbers[8];
    int64_t rank, expiry;
} zone;

typedef struct model {
    zone zones[ZONES];
} model;

typedef struct world {
    randomness random;
    bool text_ids;
    int64_t now;
    char names[ZONES][32];
    model model;
    znear_index *set, *index;
    double points[POINTS][2];
    znear_results results;
} world;

static bool is_live(const zone *zone, int64_t now) {
    return zone->shape != ZNEAR_EVERYWHERE && (zone->expiry == 0 || zone->expiry > now);
}

static double turn(const double *a, const double *b, const double *c) {
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
}

static bool holds(const zone *zone, const double *point) {
    const double *at = zone->numbers;
    double dx = point[0] - at[0], dy = point[1] - at[1];
    if (zone->shape == ZNEAR_BALL) return dx * dx + dy * dy <= at[2] * at[2];
    if (zone->shape == ZNEAR_BOX) return dx >= 0 && dy >= 0 && point[0] <= at[2] && point[1] <= at[3];
    return turn(at, at + 2, point) >= 0 && turn(at + 2, at + 4, point) >= 0 && turn(at + 4, at, point) >= 0;
}

static void draw_region(randomness *random, zone *zone) {
    double *at = zone->numbers;
    size_t size = 1 + random_below(random, one_in(random, 8) ? SIDE : 8);
    zone->shape = ZNEAR_BALL + random_below(random, 3);
    at[0] = at[6] = (double)random_below(random, SIDE);
    at[1] = at[7] = (double)random_below(random, SIDE);
    at[2] = (zone->shape != ZNEAR_BALL ? at[0] + 1 : 0) + (double)random_below(random, size);
    at[3] = at[1] + (zone->shape == ZNEAR_BOX ? (double)random_below(random, size) : 0);
    at[4] = (double)random_below(random, SIDE);
    at[5] = at[1] + 1 + (double)random_below(random, size);
}

static znear_regions region_of(const zone *zone) {
    static const uint64_t one = 1, four = 4;
    const double *at = zone->numbers;
    if (zone->shape == ZNEAR_BALL) return (znear_regions){ZNEAR_BALL, 1, .centres = at, .radii = at + 2};
    if (zone->shape == ZNEAR_BOX) return (znear_regions){ZNEAR_BOX, 1, .lows = at, .highs = at + 2};
    return (znear_regions){ZNEAR_POLYGON, 1, .polygons = {4, 1, 1, at, &four, &one, &one}};
}

static size_t number_of(znear_ids ids, size_t at) {
    if (ids.texts == NULL) return ids.numbers[at];
    const char *digits = ids.texts[at].bytes;
    return (size_t)(digits[0] - '0') * 100 + (size_t)(digits[1] - '0') * 10 + (size_t)(digits[2] - '0');
}

static void world_begin(world *self, uint64_t seed) {
    *self = (world){{seed}, .text_ids = seed % 2, .now = START};
    for (int i = 0; i < ZONES; i++) sprintf(self->names[i], "%03d%s", i, i % 2 ? "" : ", a zone with a long name");
    znear_field rank = {TEXT("rank"), ZNEAR_INT, .indexed = seed % 4 < 2};
    self->set = new_index((znear_config){2, .text_ids = self->text_ids, .fields = &rank, .field_count = 1,
                                         .clock = read_fake_clock, .clock_context = &self->now, .zones = true});
    self->index = new_index((znear_config){2, .kind = seed % 3 ? "morton" : "kdtree"});
    int64_t weights[POINTS];
    for (int i = 0; i < POINTS; i++) {
        weights[i] = i;
        for (int axis = 0; axis < 2; axis++) self->points[i][axis] = (double)random_below(&self->random, SIDE);
    }
    znear_column weight = {TEXT("weight"), ZNEAR_INT, weights};
    assert_ok(write_one(self->index, (znear_change){ZNEAR_PUT, POINTS, .points = *self->points, &weight, 1}));
    assert_ok(znear_settle(self->index));
}

static void world_end(world *self) {
    znear_results_release(&self->results);
    znear_index_free(self->set);
    znear_index_free(self->index);
}

/* ---- Writes ---- */

typedef struct drawn_change {
    uint64_t numbers[MOST_ROWS];
    znear_text texts[MOST_ROWS];
    zone zones[MOST_ROWS];
    znear_regions regions[MOST_ROWS];
    int64_t ranks[MOST_ROWS], expiry[MOST_ROWS];
    znear_column column;
} drawn_change;

static void apply_row(const znear_change *change, const zone *given, int64_t now, zone *stored) {
    bool live = is_live(stored, now);
    if (change->action == ZNEAR_DELETE) stored->shape = ZNEAR_EVERYWHERE;
    if (change->action == ZNEAR_DELETE || (!live && change->action == ZNEAR_UPDATE)) return;
    zone made = *(change->row_regions != NULL ? given : stored);
    made.rank = given->rank;
    made.expiry = change->expires_at != NULL ? given->expiry : live && change->action != ZNEAR_PUT ? stored->expiry : 0;
    *stored = made;
}

/* Also applies it to `after`. */
static znear_change draw_change(world *self, drawn_change *drawn, model *after) {
    static const znear_action actions[] = {ZNEAR_PUT, ZNEAR_PUT, ZNEAR_UPSERT, ZNEAR_UPDATE, ZNEAR_DELETE};
    randomness *random = &self->random;
    if (one_in(random, 20)) {
        for (int i = 0; i < ZONES; i++)
            if (after->zones[i].rank == 3) after->zones[i].shape = ZNEAR_EVERYWHERE;
        return (znear_change){ZNEAR_DELETE_WHERE, .where = WHERE("rank = 3")};
    }
    znear_change change = {actions[random_below(random, COUNT_OF(actions))],
                           one_in(random, 3) ? 1 : 1 + random_below(random, MOST_ROWS)};
    change.ids = self->text_ids ? (znear_ids){.texts = drawn->texts} : (znear_ids){drawn->numbers};
    drawn->column = (znear_column){TEXT("rank"), ZNEAR_INT, drawn->ranks};
    if (change.action != ZNEAR_DELETE) {
        change.columns = &drawn->column;
        change.column_count = 1;
        if (change.action != ZNEAR_UPDATE || one_in(random, 2)) change.row_regions = drawn->regions;
        if (self->now > START + 10 && one_in(random, 3)) change.expires_at = drawn->expiry;
    }
    for (size_t row = 0; row < change.count; row++) {
        zone *given = &drawn->zones[row];
        size_t id = drawn->numbers[row] = random_below(random, ZONES);
        drawn->texts[row] = TEXT(self->names[id]);
        draw_region(random, given);
        drawn->regions[row] = region_of(given);
        drawn->ranks[row] = given->rank = (int64_t)random_below(random, 6);
        drawn->expiry[row] = given->expiry = self->now + 1 + (int64_t)random_below(random, 20);
        apply_row(&change, given, self->now, &after->zones[id]);
    }
    return change;
}

/* ---- Checks ---- */

static void check_locate(world *self, const model *model, bool with_records) {
    znear_locate_query query = {0};
    if (with_records) query = (znear_locate_query){WHERE("rank >= 2"), {.all_fields = true}};
    const znear_results *found = &self->results;
    assert_ok(znear_locate(self->set, &query, *self->points, POINTS, &self->results));
    assert_int_equal(found->column_count, with_records);
    size_t row = 0;
    for (int point = 0; point < POINTS; point++) {
        size_t end = row + found->counts[point];
        for (size_t id = 0; id < ZONES; id++) {
            const zone *zone = &model->zones[id];
            if (!is_live(zone, self->now) || !holds(zone, self->points[point]) || (with_records && zone->rank < 2))
                continue;
            expect(row < end, "point %d lacks zone %zu", point, id);
            assert_int_equal(number_of((znear_ids){found->ids, found->text_ids}, row), id);
            if (with_records) assert_int_equal(found->columns[0].ints[row], zone->rank);
            row++;
        }
        assert_int_equal(row, end);
    }
    assert_int_equal(row, found->count);
}

static size_t count_live(const model *model, int64_t now) {
    size_t count = 0;
    for (int id = 0; id < ZONES; id++) count += is_live(&model->zones[id], now);
    return count;
}

static void check_regions(world *self, const znear_view *view, const model *model) {
    const znear_results *found = &self->results;
    znear_stream *stream;
    size_t listed = 0;
    assert_ok(znear_stream_range(view, &(znear_range){.select = {.regions = true, .max_bytes = 600}}, &stream));
    do {
        assert_ok(znear_stream_next(stream, ZONES, &self->results));
        assert_int_equal(found->counts[0], found->count);
        for (size_t row = 0; row < found->count; row++, listed++) {
            const zone *zone = &model->zones[number_of((znear_ids){found->ids, found->text_ids}, row)];
            const znear_regions *region = &found->regions[row];
            assert_int_equal(region->shape, zone->shape);
            if (zone->shape == ZNEAR_POLYGON) {
                assert_memory_equal(region->polygons.vertices, zone->numbers, sizeof zone->numbers);
                continue;
            }
            bool is_ball = zone->shape == ZNEAR_BALL;
            assert_memory_equal(is_ball ? region->centres : region->lows, zone->numbers, 2 * sizeof(double));
            assert_memory_equal(is_ball ? region->radii : region->highs, zone->numbers + 2,
                                (2 - is_ball) * sizeof(double));
        }
    } while (!found->end);
    znear_stream_free(stream);
    assert_int_equal(listed, count_live(model, self->now));
}

/* The weight of a point is its id, so a listing and a sum give the same figures. */
static znear_status add_up_by_zone(world *self, const znear_view *set, bool lists, int64_t *counts, int64_t *sums) {
    const znear_results *found = &self->results;
    const znear_view *points = znear_live(self->index);
    znear_stream *stream;
    znear_status status = lists ? znear_stream_by_zone(points, &(znear_range){0}, &(znear_zones){set}, &stream)
                                : znear_stream_zone_totals(points, &(znear_range){0}, &(znear_zones){set}, ZNEAR_SUM,
                                                           TEXT("weight"), &stream);
    for (bool ended = false; status == ZNEAR_OK && !ended; ended = found->end) {
        status = znear_stream_next(stream, 37, &self->results);
        for (size_t query = 0, row = 0; status == ZNEAR_OK && query < found->query_count; query++) {
            size_t id = number_of(found->sources, query);
            counts[id] += found->counts[query] + (lists ? 0 : POINTS); /* So a total shows that its zone came once. */
            if (!lists) sums[id] += found->columns[0].ints[query];
            for (size_t end = row + found->counts[query]; lists && row < end; row++)
                sums[id] += (int64_t)found->ids[row];
        }
    }
    znear_stream_free(stream);
    return status;
}

static void check_by_zone(world *self, const znear_view *set, const model *model, bool lists) {
    int64_t counts[ZONES] = {0}, sums[ZONES] = {0};
    assert_ok(add_up_by_zone(self, set, lists, counts, sums));
    for (int id = 0; id < ZONES; id++) {
        bool live = is_live(&model->zones[id], self->now);
        int64_t count = live && !lists ? POINTS : 0, sum = 0;
        for (int point = 0; live && point < POINTS; point++) {
            count += holds(&model->zones[id], self->points[point]);
            sum += holds(&model->zones[id], self->points[point]) ? point : 0;
        }
        assert_int_equal(counts[id], count);
        assert_int_equal(sums[id], sum);
    }
}

static void check_live(world *self, const model *model) {
    assert_ok(znear_check(self->set));
    check_locate(self, model, false);
    check_locate(self, model, true);
}

/* ---- Histories ---- */

static void write_despite_scarcity(world *self, const znear_batch *batch) {
    for (size_t successes = 0;; successes += 1 + successes / 8) {
        scarcity_begin(successes);
        znear_status status = znear_write(self->set, batch, NULL);
        bool was_scarce = scarcity_end(&(size_t){0});
        if (status == ZNEAR_OK) return;
        expect(was_scarce && status == ZNEAR_ENOMEM, "%s", znear_error());
        check_live(self, &self->model);
    }
}

static void take_step(world *self) {
    drawn_change drawn[MOST_CHANGES];
    znear_change changes[MOST_CHANGES];
    znear_batch batch = {changes, 1 + random_below(&self->random, MOST_CHANGES)};
    model after = self->model;
    for (size_t i = 0; i < batch.count; i++) changes[i] = draw_change(self, &drawn[i], &after);
    size_t way = random_below(&self->random, 8);
    if (way < 3) {
        assert_ok(znear_prepare(self->set, &batch, NULL));
        check_locate(self, &after, false);
        way == 0 ? znear_commit(self->set) : znear_abort(self->set);
        znear_forget(self->set);
        if (way != 0) return;
    } else if (way == 3) {
        write_despite_scarcity(self, &batch);
    } else {
        assert_ok((way == 4 ? znear_replay : znear_write)(self->set, &batch, NULL));
    }
    self->model = after;
}

static void histories_match_the_model_and_leak_nothing(void **state) {
    (void)state;
    for (uint64_t seed = setting("ZNEAR_SEED", 1), end = seed + 6; seed < end; seed++) {
        long allocations = live_allocations();
        world self;
        world_begin(&self, seed);
        znear_view *snapshot = NULL;
        model then;
        for (int step = 0; step < 150; step++, self.now++) {
            set_context("seed %d, step %d", (int)seed, step);
            take_step(&self);
            if (one_in(&self.random, 5)) assert_ok(znear_tidy(self.set, 0, 50, NULL));
            check_live(&self, &self.model);
            check_regions(&self, znear_live(self.set), &self.model);
            check_by_zone(&self, znear_live(self.set), &self.model, step % 2);
            if (!one_in(&self.random, 8)) continue;
            if (snapshot != NULL) check_regions(&self, snapshot, &then);
            if (snapshot != NULL) check_by_zone(&self, snapshot, &then, step % 2);
            znear_snapshot_release(snapshot);
            snapshot = NULL;
            then = self.model;
            if (!one_in(&self.random, 3)) assert_ok(znear_snapshot_take(self.set, &snapshot));
        }
        world_end(&self);
        znear_snapshot_release(snapshot);
        assert_int_equal(live_allocations(), allocations);
    }
}

static znear_status read_everything(world *self) {
    int64_t counts[ZONES] = {0}, sums[ZONES] = {0};
    znear_locate_query query = {WHERE("rank >= 2"), {.all_fields = true, .regions = true}};
    znear_index *another;
    znear_status status = znear_index_new(&(znear_config){2, .zones = true}, &another);
    znear_index_free(another);
    if (status == ZNEAR_OK) status = znear_locate(self->set, &query, *self->points, POINTS, &self->results);
    if (status == ZNEAR_OK) status = add_up_by_zone(self, znear_live(self->set), false, counts, sums);
    if (status == ZNEAR_OK) status = add_up_by_zone(self, znear_live(self->set), true, counts, sums);
    znear_results_release(&self->results);
    return status;
}

static void reads_survive_the_failure_of_any_allocation(void **state) {
    (void)state;
    long allocations = live_allocations();
    world self;
    world_begin(&self, 5);
    for (int step = 0; step < 8; step++) take_step(&self);
    for (size_t successes = 0, failed = 1; failed; successes++) {
        scarcity_begin(successes);
        znear_status status = read_everything(&self);
        failed = scarcity_end(&(size_t){0});
        expect(status == ZNEAR_OK || (failed && status == ZNEAR_ENOMEM), "%s", znear_error());
    }
    check_live(&self, &self.model);
    world_end(&self);
    assert_int_equal(live_allocations(), allocations);
}

/* ---- Memory ---- */

static void a_set_that_shrinks_gives_back_its_memory_and_keeps_its_zones(void **state) {
    enum { MANY = 60000, KEPT = 100 };

    (void)state;
    static double centres[MANY][2], radii[MANY];
    for (int i = 0; i < MANY; i++) centres[i][0] = 3 * i;
    znear_index *set = new_index((znear_config){2, .zones = true});
    assert_ok(write_one(set, (znear_change){ZNEAR_PUT, MANY, .regions = {ZNEAR_BALL, MANY, *centres, radii}}));
    size_t full = info_of(set).bytes;
    expect(full > MANY * 100, "%zu bytes leave out the regions", full);
    assert_ok(write_one(set, (znear_change){ZNEAR_DELETE_WHERE, .where = WHERE("id >= 100")}));
    znear_view *before;
    assert_ok(znear_snapshot_take(set, &before));
    assert_ok(znear_shrink(set, 0));
    znear_snapshot_release(before);
    expect(info_of(set).bytes < full / 10, "%zu of %zu bytes are left", info_of(set).bytes, full);
    assert_ok(znear_check(set));
    znear_results found = {0};
    assert_ok(znear_locate(set, &(znear_locate_query){.select.regions = true}, *centres, MANY, &found));
    assert_int_equal(found.count, KEPT);
    for (int i = 0; i < KEPT; i++)
        expect(found.ids[i] == (uint64_t)i && *found.regions[i].centres == 3 * i, "zone %d", i);
    znear_results_release(&found);
    znear_index_free(set);
}

/* ---- Refusals ---- */

static void what_makes_no_sense_is_refused(void **state) {
    (void)state;
    znear_index *set = new_index((znear_config){2, .zones = true}), *index = new_index((znear_config){2}), *none;
    znear_index *places = new_index((znear_config){.metric = ZNEAR_GEO});
    znear_regions ball = {ZNEAR_BALL, 1, POINT(0, 0), POINT(1)}, outside = ball;
    outside.outside = true;
    znear_results found = {0};
    znear_stream *stream;
    assert_refused(znear_index_new(&(znear_config){3, ZNEAR_COSINE, .zones = true}, &none), ZNEAR_EINVAL, "cosine");
    assert_refused(znear_index_new(&(znear_config){2, .kind = "kdtree", .zones = true}, &none), ZNEAR_EINVAL, "morton");
    assert_refused(znear_put(set, 1, POINT(0, 0)), ZNEAR_EINVAL, "regions and not points");
    assert_refused(write_one(set, (znear_change){ZNEAR_PUT, 1}), ZNEAR_EINVAL, "needs a region");
    assert_refused(write_one(set, (znear_change){ZNEAR_PUT, 2, .regions = ball}), ZNEAR_EINVAL, "one region");
    assert_refused(write_one(set, (znear_change){ZNEAR_PUT, 1, .row_regions = &outside}), ZNEAR_EINVAL,
                   "row 0: a zone is");
    assert_refused(write_one(set, (znear_change){ZNEAR_DELETE_WHERE, .regions = ball}), ZNEAR_EINVAL, "not by region");
    assert_refused(write_one(index, (znear_change){ZNEAR_PUT, 1, .row_regions = &ball}), ZNEAR_EINVAL,
                   "not a zone set");
    assert_refused(znear_nearest(znear_live(set), &(znear_query){1}, POINT(0, 0), 1, &found), ZNEAR_EINVAL,
                   "by distance");
    assert_refused(znear_stream_range(znear_live(set), &(znear_range){ball}, &stream), ZNEAR_EINVAL, "by region");
    assert_refused(znear_total(znear_live(set), &(znear_range){ball}, ZNEAR_COUNT, TEXT(""), &found), ZNEAR_EINVAL,
                   "by region");
    assert_refused(znear_locate(index, &(znear_locate_query){0}, POINT(0, 0), 1, &found), ZNEAR_EINVAL,
                   "needs a zone set");
    assert_refused(znear_locate(set, &(znear_locate_query){0}, POINT(0, NAN), 1, &found), ZNEAR_EINVAL, "query 0");
    znear_locate_query hidden = {.select = {.fields = &(znear_text){"", 0}, .field_count = 1}};
    assert_refused(znear_locate(set, &hidden, POINT(0, 0), 1, &found), ZNEAR_EINVAL, "(the index has none)");
    assert_int_equal(info_of(set).config.field_count, 0);
    znear_zones zones = {znear_live(set)}, points = {znear_live(index)};
    assert_refused(znear_stream_by_zone(znear_live(index), &(znear_range){0}, &points, &stream), ZNEAR_EINVAL,
                   "must be a zone set");
    assert_refused(znear_stream_by_zone(znear_live(places), &(znear_range){0}, &zones, &stream), ZNEAR_EINVAL,
                   "same metric");
    assert_refused(znear_stream_by_zone(znear_live(index), &(znear_range){ball}, &zones, &stream), ZNEAR_EINVAL,
                   "of its own");
    znear_results_release(&found);
    znear_index_free(places);
    znear_index_free(index);
    znear_index_free(set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(histories_match_the_model_and_leak_nothing),
        cmocka_unit_test(reads_survive_the_failure_of_any_allocation),
        cmocka_unit_test(a_set_that_shrinks_gives_back_its_memory_and_keeps_its_zones),
        cmocka_unit_test(what_makes_no_sense_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
