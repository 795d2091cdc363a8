/* Watches against a model on a small lattice, where distances are exact and ties are common. The model applies one row
 * at a time, so it knows every crossing and its cause. */
#include "support/engine.h"
#include "znear_host.h"
#include "znear_watcher.h"

enum { POINTS = 90, ZONES = 6, WATCHES = 14, SIDE = 20, MOST_ROWS = 12, STEPS = 250 };

typedef struct spot {
    bool stored;
    int x, y, load;
    int64_t expires_at;
} spot;

/* A ball, a square, or the half of that below its falling diagonal. */
typedef struct figure {
    znear_shape shape;
    spot corner;
    int size;
} figure;

typedef enum query_type { IN_FIGURE, IN_ZONES, WITHIN, NEAREST, QUERY_TYPES } query_type;

/* What has happened to one point, in one zone. */
typedef struct trail {
    bool inside;
    uint64_t crossings; /* a hash of them all, with their causes */
} trail;

typedef struct standing {
    bool open, synced, moves, outside;

    enum { UNFILTERED, BY_LOAD, BY_ID_AND_LOAD, BY_VALUES, FILTERS } filter;

    query_type type;
    figure figure; /* its corner and size are also the centre and the cap */
    int origin;    /* or -1 */
    size_t k;
    trail wanted[POINTS][ZONES], got[POINTS][ZONES];
    spot seen[POINTS][ZONES];
    uint64_t states[2 * STEPS + 2]; /* hashes of the answer after each write */
    size_t state_count, state_reached;
} standing;

typedef struct world {
    randomness random;
    bool text_ids;
    int64_t now;
    znear_index *index, *zone_set;
    znear_watcher *watcher;
    spot points[POINTS];
    figure zones[ZONES];
    standing watches[WATCHES];
} world;

static char names[POINTS][24];
static uint64_t numbers[POINTS];
static znear_text texts[POINTS];

static znear_ids id_of(bool is_text, int which) {
    numbers[which] = (uint64_t)which;
    snprintf(names[which], sizeof names[which], which % 2 ? "%02d" : "%02d, a longer id", which);
    texts[which] = TEXT(names[which]);
    return is_text ? (znear_ids){.texts = &texts[which]} : (znear_ids){.numbers = &numbers[which]};
}

static int place_of(znear_ids ids, size_t row) {
    if (ids.numbers != NULL) return (int)ids.numbers[row];
    return (ids.texts[row].bytes[0] - '0') * 10 + ids.texts[row].bytes[1] - '0';
}

/* ---- The oracle ---- */

static bool is_live(const world *self, spot at) {
    return at.stored && (at.expires_at == 0 || at.expires_at > self->now);
}

static int square_distance(spot a, spot b) {
    return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y);
}

static bool figure_holds(figure shape, spot at) {
    int dx = at.x - shape.corner.x;
    int dy = at.y - shape.corner.y;
    if (shape.shape == ZNEAR_EVERYWHERE) return true;
    if (shape.shape == ZNEAR_BALL) return square_distance(at, shape.corner) <= shape.size * shape.size;
    return dx >= 0 && dy >= 0 &&
           (shape.shape == ZNEAR_BOX ? dx <= shape.size && dy <= shape.size : dx + dy <= shape.size);
}

static spot centre_of(const world *self, const standing *watch) {
    return watch->origin >= 0 ? self->points[watch->origin] : watch->figure.corner;
}

static bool is_placed(const world *self, const standing *watch, int which, int zone) {
    spot at = self->points[which];
    if (watch->type == IN_ZONES) return is_live(self, self->zones[zone].corner) && figure_holds(self->zones[zone], at);
    if (zone > 0) return false;
    if (watch->type == IN_FIGURE) return figure_holds(watch->figure, at) != watch->outside;
    spot centre = centre_of(self, watch);
    return which != watch->origin && is_live(self, centre) &&
           figure_holds((figure){ZNEAR_BALL, centre, watch->figure.size}, at);
}

static bool is_match(const world *self, const standing *watch, int which, int zone) {
    return is_live(self, self->points[which]) && (watch->filter == UNFILTERED || self->points[which].load >= 2) &&
           (watch->filter != BY_ID_AND_LOAD || (which >= 1 && which <= 5)) && is_placed(self, watch, which, zone);
}

static bool is_member(const world *self, const standing *watch, int which, int zone) {
    if (!is_match(self, watch, which, zone)) return false;
    size_t ahead = 0;
    int own = square_distance(self->points[which], centre_of(self, watch));
    for (int other = 0; watch->type == NEAREST && other < POINTS; other++) {
        int theirs = square_distance(self->points[other], centre_of(self, watch));
        ahead += (theirs < own || (theirs == own && other < which)) && is_match(self, watch, other, 0);
    }
    return watch->type != NEAREST || ahead < watch->k;
}

static void cross(trail *path, znear_cause cause) {
    path->inside = !path->inside;
    path->crossings = path->crossings * 31 + cause + 1;
}

/* `written` is the point that a row has just changed, or -1. */
static znear_cause cause_of_exit(const world *self, const standing *watch, int which, int zone, int written) {
    if (!self->points[which].stored) return ZNEAR_DELETED;
    if (!is_live(self, self->points[which])) return ZNEAR_EXPIRED;
    if (which != written) return watch->type == IN_ZONES ? ZNEAR_CHANGED : ZNEAR_DISPLACED;
    return is_placed(self, watch, which, zone) ? ZNEAR_CHANGED : ZNEAR_MOVED;
}

static void judge(const world *self, standing *watch, int written) {
    for (int which = 0; which < POINTS; which++) {
        for (int zone = 0; zone < (watch->type == IN_ZONES ? ZONES : 1); zone++) {
            trail *path = &watch->wanted[which][zone];
            if (is_member(self, watch, which, zone) == path->inside) continue;
            cross(path, path->inside ? cause_of_exit(self, watch, which, zone, written) : ZNEAR_NO_CAUSE);
        }
    }
}

static void judge_row(world *self, int written) {
    for (standing *watch = self->watches; watch != self->watches + WATCHES; watch++)
        if (watch->open && watch->type != NEAREST) judge(self, watch, written);
}

static uint64_t hash_of_answer(trail paths[POINTS][ZONES]) {
    uint64_t hash = 0;
    for (int i = 0; i < POINTS * ZONES; i++)
        if (paths[i / ZONES][i % ZONES].inside) hash += random_bits(&(randomness){(uint64_t)i});
    return hash;
}

static void note_state(const world *self, standing *watch) {
    judge(self, watch, -1);
    watch->states[watch->state_count++] = hash_of_answer(watch->wanted);
}

static void end_write(world *self) {
    for (standing *watch = self->watches; watch != self->watches + WATCHES; watch++)
        if (watch->open) note_state(self, watch);
}

/* ---- Reading ---- */

static void replay_event(standing *watch, const znear_events *events, size_t row) {
    const znear_results *rows = &events->rows;
    int which = place_of((znear_ids){rows->ids, rows->text_ids}, row);
    int zone = watch->type == IN_ZONES ? place_of(events->zones, row) : 0;
    trail *path = &watch->got[which][zone];
    znear_event_kind kind = events->kinds[row];
    spot at = {true, (int)rows->points[2 * row], (int)rows->points[2 * row + 1], (int)rows->columns[0].ints[row]};
    spot *seen = &watch->seen[which][zone];
    expect(path->inside == (kind != ZNEAR_ENTER), "event %d of point %d does not follow from the last", kind, which);
    expect((events->causes[row] != ZNEAR_NO_CAUSE) == (kind == ZNEAR_EXIT), "just exits have causes");
    expect(kind != ZNEAR_MOVE || watch->moves, "no moves were asked for");
    expect(kind != ZNEAR_MOVE || watch->type == NEAREST || square_distance(at, *seen) > 0 || at.load != seen->load,
           "a move changed nothing");
    if (watch->type >= WITHIN && watch->origin < 0)
        assert_near(rows->distances[row], sqrt(square_distance(at, watch->figure.corner)), 1e-12);
    if (kind != ZNEAR_MOVE) cross(path, events->causes[row]);
    *seen = at;
}

static void read_parts(world *self, size_t most) {
    znear_events events;
    for (size_t parts = 0; parts < most && znear_watcher_next(self->watcher, &events); parts++) {
        standing *watch = &self->watches[events.watch];
        assert_ok(events.ending);
        assert_true(watch->open && !(events.synced && watch->synced));
        for (size_t row = 0; row < events.rows.count; row++) replay_event(watch, &events, row);
        watch->synced |= events.synced;
        if (!watch->synced || events.partial) continue;
        uint64_t state = hash_of_answer(watch->got);
        while (!events.synced && watch->state_reached < watch->state_count &&
               watch->states[watch->state_reached] != state)
            watch->state_reached++;
        expect(watch->state_reached < watch->state_count && watch->states[watch->state_reached] == state,
               "a part of a watch of type %d ends on an answer that never held", watch->type);
    }
}

static void check_watch(const world *self, const standing *watch) {
    assert_true(watch->synced);
    for (int i = 0; i < POINTS * ZONES; i++) {
        trail got = watch->got[i / ZONES][i % ZONES];
        trail wanted = watch->wanted[i / ZONES][i % ZONES];
        spot seen = watch->seen[i / ZONES][i % ZONES];
        spot stored = self->points[i / ZONES];
        expect(got.inside == wanted.inside, "type %d, shape %d is wrong about point %d", watch->type,
               watch->figure.shape, i / ZONES);
        expect(watch->type == NEAREST || got.crossings == wanted.crossings, "type %d has other crossings of point %d",
               watch->type, i / ZONES);
        expect(!watch->moves || !got.inside || (square_distance(seen, stored) == 0 && seen.load == stored.load),
               "type %d missed a move of point %d", watch->type, i / ZONES);
    }
}

static void check_all(world *self) {
    znear_advance(self->index);
    read_parts(self, SIZE_MAX);
    for (const standing *watch = self->watches; watch != self->watches + WATCHES; watch++)
        if (watch->open) check_watch(self, watch);
}

/* ---- Acting ---- */

static int draw_below(world *self, int bound) {
    return (int)random_below(&self->random, (size_t)bound);
}

static spot draw_spot(world *self) {
    spot at = {true};
    at.x = draw_below(self, SIDE);
    at.y = draw_below(self, SIDE);
    at.load = draw_below(self, 5);
    return at;
}

static int64_t draw_expiry(world *self) {
    static const int spans[] = {10, 300, 5000};
    return one_in(&self->random, 2) ? 0 : self->now - 1 + draw_below(self, spans[draw_below(self, COUNT_OF(spans))]);
}

static figure draw_figure(world *self) {
    figure drawn = {ZNEAR_BALL + draw_below(self, 3)};
    drawn.corner = draw_spot(self);
    drawn.size = 1 + draw_below(self, SIDE / 2);
    return drawn;
}

typedef struct figure_arrays {
    double low[2], high[2], radius, ring[8];
} figure_arrays;

static znear_regions regions_of(figure shape, figure_arrays *arrays) {
    static const uint64_t four = 4, one = 1;
    double x = shape.corner.x, y = shape.corner.y, size = shape.size;
    *arrays = (figure_arrays){{x, y}, {x + size, y + size}, size, {x, y, x + size, y, x, y + size, x, y}};
    return (znear_regions){shape.shape,
                           1,
                           arrays->low,
                           &arrays->radius,
                           arrays->low,
                           arrays->high,
                           .polygons = {4, 1, 1, arrays->ring, &four, &one, &one}};
}

static void reopen(world *self, standing *watch) {
    uint64_t id = (uint64_t)(watch - self->watches);
    assert_int_equal(znear_watcher_remove(self->watcher, id), watch->open);
    memset(watch, 0, sizeof *watch);
    if (one_in(&self->random, 6)) return;
    watch->open = true;
    watch->moves = one_in(&self->random, 2);
    watch->filter = draw_below(self, FILTERS);
    watch->type = (query_type)draw_below(self, QUERY_TYPES);
    watch->figure = draw_figure(self);
    watch->origin = watch->type >= WITHIN && one_in(&self->random, 2) ? draw_below(self, 4) : -1;
    watch->outside = watch->type == IN_FIGURE && one_in(&self->random, 4);
    watch->k = watch->type == NEAREST ? 1 + (size_t)draw_below(self, one_in(&self->random, 5) ? POINTS : 6) : 0;
    bool capped = watch->type == WITHIN || (watch->type == NEAREST && one_in(&self->random, 3));
    if (watch->type == NEAREST && !capped) watch->figure.size = 4 * SIDE;
    if (watch->type == IN_FIGURE && !watch->outside && one_in(&self->random, 4)) watch->figure.shape = ZNEAR_EVERYWHERE;

    const char *filters[] = {
        "", "load >= 2",
        self->text_ids
            ? "load >= 2 and (id in ('01', '02, a longer id', '03', '05') or id = '03' or id = '04, a longer id')"
            : "load >= 2 and (id in (1, 2, 3, 5) or id = 3 or id = 4)",
        "load in (2, 3) or load = 4"};
    figure_arrays arrays;
    znear_regions region = regions_of(watch->figure, &arrays);
    znear_watch_query query = {.k = watch->k,
                               .capped = capped,
                               .within = capped ? arrays.radius : 0,
                               .where = WHERE(filters[watch->filter]),
                               .select = {.points = true, .all_fields = true},
                               .moves = watch->moves};
    region.outside = watch->outside;
    if (watch->type == IN_FIGURE) query.region = region;
    if (watch->type == IN_ZONES) query.zones = self->zone_set;
    if (watch->origin >= 0) query.near_id = id_of(self->text_ids, watch->origin);
    if (watch->type >= WITHIN && watch->origin < 0) query.point = arrays.low;
    assert_ok(znear_watcher_add(self->watcher, id, self->index, &query));
    note_state(self, watch);
}

typedef struct drawn_row {
    int which;
    spot to;
    double point[2];
    int64_t load;
    znear_column column;
} drawn_row;

static znear_change draw_row(world *self, drawn_row *row) {
    static const znear_action actions[] = {ZNEAR_PUT,    ZNEAR_PUT,    ZNEAR_UPSERT,
                                           ZNEAR_UPDATE, ZNEAR_UPDATE, ZNEAR_DELETE};
    row->which = draw_below(self, one_in(&self->random, 3) ? 6 : POINTS);
    row->to = draw_spot(self);
    row->to.expires_at = draw_expiry(self);
    if (one_in(&self->random, 2)) {
        row->to.x = self->points[row->which].x + draw_below(self, 3) - 1;
        row->to.y = self->points[row->which].y;
    }
    row->point[0] = row->to.x;
    row->point[1] = row->to.y;
    row->load = row->to.load;
    row->column = (znear_column){TEXT("load"), ZNEAR_INT, &row->load};
    znear_change change = {actions[draw_below(self, COUNT_OF(actions))], 1, id_of(self->text_ids, row->which)};
    bool whole = change.action != ZNEAR_UPDATE;
    if (change.action == ZNEAR_DELETE) return change;
    if (whole || one_in(&self->random, 2)) change.points = row->point;
    if (one_in(&self->random, 2)) change.expires_at = &row->to.expires_at;
    change.columns = &row->column;
    change.column_count = whole || one_in(&self->random, 2);
    return change;
}

static void apply_row(world *self, const znear_change *change, const drawn_row *row) {
    spot *at = &self->points[row->which];
    bool live = is_live(self, *at);
    if (!live && !znear_action_inserts(change->action)) return;
    if (!live || change->action == ZNEAR_PUT) at->expires_at = 0;
    at->stored = change->action != ZNEAR_DELETE;
    if (change->points != NULL) at->x = row->to.x;
    if (change->points != NULL) at->y = row->to.y;
    if (change->column_count > 0) at->load = row->to.load;
    if (change->expires_at != NULL) at->expires_at = row->to.expires_at;
    judge_row(self, row->which);
}

/* What is read between preparing a write and committing it must not show that write. */
static void write_points(world *self) {
    drawn_row rows[MOST_ROWS];
    znear_change changes[MOST_ROWS];
    znear_batch batch = {changes, one_in(&self->random, 2) ? 1 : 1 + (size_t)draw_below(self, MOST_ROWS)};
    for (size_t i = 0; i < batch.count; i++) changes[i] = draw_row(self, &rows[i]);
    int way = draw_below(self, 6);
    assert_ok((way < 2 ? znear_prepare : way == 2 ? znear_replay : znear_write)(self->index, &batch, NULL));
    if (way < 2) {
        check_all(self);
        (way == 0 ? znear_abort : znear_commit)(self->index);
        znear_forget(self->index);
    }
    for (size_t i = 0; way != 0 && i < batch.count; i++) apply_row(self, &changes[i], &rows[i]);
}

static void delete_in_box(world *self) {
    figure_arrays arrays;
    figure box = draw_figure(self);
    box.shape = ZNEAR_BOX;
    assert_ok(write_one(self->index, (znear_change){ZNEAR_DELETE_WHERE, .regions = regions_of(box, &arrays)}));
    for (spot *at = self->points; at != self->points + POINTS; at++) at->stored &= !figure_holds(box, *at);
}

/* Points that one delete takes go in no stated order, which matters to a watch that follows one of them. */
static bool follows_with_a_ball(const world *self) {
    for (const standing *watch = self->watches; watch != self->watches + WATCHES; watch++)
        if (watch->open && watch->type == WITHIN && watch->origin >= 0) return true;
    return false;
}

static void write_zone(world *self) {
    int which = draw_below(self, ZONES);
    figure drawn = draw_figure(self);
    figure_arrays arrays;
    drawn.corner.expires_at = draw_expiry(self);
    drawn.corner.stored = !one_in(&self->random, 5);
    znear_change change = {ZNEAR_DELETE, 1, id_of(!self->text_ids, which)};
    if (drawn.corner.stored)
        change = (znear_change){ZNEAR_PUT, 1, change.ids, .expires_at = &drawn.corner.expires_at,
                                .regions = regions_of(drawn, &arrays)};
    bool is_taken_back = one_in(&self->random, 6);
    assert_ok(znear_prepare(self->zone_set, &(znear_batch){&change, 1}, NULL));
    (is_taken_back ? znear_abort : znear_commit)(self->zone_set);
    if (!is_taken_back) self->zones[which] = drawn;
}

static void pass_time(world *self) {
    znear_advance(self->index);
    self->now += 1 + draw_below(self, one_in(&self->random, 8) ? 2500 : 20);
    znear_advance(self->zone_set);
    if (one_in(&self->random, 3)) assert_ok(znear_tidy(self->index, 0, 1000, NULL));
}

static void take_step(world *self) {
    int choice = draw_below(self, 24);
    if (choice < 2) reopen(self, &self->watches[draw_below(self, WATCHES)]);
    if (choice >= 2 && choice < 6) pass_time(self);
    if (choice >= 6 && choice < 9) write_zone(self);
    if (choice == 9 && !follows_with_a_ball(self)) delete_in_box(self);
    if (choice == 10) assert_ok(znear_settle(self->index));
    if (choice > 10) write_points(self);
    end_write(self);
    if (one_in(&self->random, 4)) check_all(self);
    read_parts(self, (size_t)draw_below(self, 4));
}

static void every_crossing_is_reported_once_with_its_cause(void **state) {
    static world self;
    const char *kind = *state;
    for (uint64_t round = 0; round < setting("ZNEAR_ROUNDS", 6); round++) {
        uint64_t seed = setting("ZNEAR_SEED", 1) * 100000 + round * 100 + (uint8_t)kind[1];
        memset(&self, 0, sizeof self);
        self.random.state = seed;
        self.text_ids = round % 2;
        self.now = 1000;
        znear_config config = {2, .text_ids = !self.text_ids, .clock = read_fake_clock, &self.now, .zones = true};
        self.zone_set = new_index(config);
        self.index = new_index((znear_config){2, .kind = kind, .text_ids = self.text_ids,
                                              &(znear_field){TEXT("load"), ZNEAR_INT, round % 3 == 0}, 1,
                                              .clock = read_fake_clock, &self.now});
        assert_ok(znear_watcher_new(NULL, &self.watcher));
        for (int step = 0; step < STEPS; step++) {
            set_context("%s, seed %zu, step %d", kind, (size_t)seed, step);
            if (step < WATCHES) reopen(&self, &self.watches[step]);
            take_step(&self);
        }
        check_all(&self);
        znear_watcher_free(self.watcher);
        znear_index_free(self.zone_set);
        znear_index_free(self.index);
    }
}

int main(void) {
    static const char *const kinds[] = {"morton", "array", "shifted", "kdtree", "voronoi", "kmeans", "forest"};
    struct CMUnitTest tests[COUNT_OF(kinds)];
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        tests[i] = (struct CMUnitTest){kinds[i], every_crossing_is_reported_once_with_its_cause,
                                       .initial_state = (void *)kinds[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
