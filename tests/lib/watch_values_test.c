/* Many watches on the same ground, whose filters name values. Each is compared with a listing by its own filter. */
#include "index/watch/watch_set.h"
#include "support/engine.h"
#include "znear_watcher.h"

enum { POINTS = 60, WATCHES = 150, VALUES = 24, SIDE = 10, STEPS = 240 };

typedef struct standing {
    const char *expression;
    znear_value parameters[2];
    znear_list list;
    double reals[VALUES];
    znear_text texts[VALUES];
    double low[2], high[2];
    bool members[POINTS];
} standing;

typedef struct world {
    randomness random;
    int64_t now;
    bool widened;
    znear_index *index;
    znear_watcher *watcher;
    standing watches[WATCHES];
} world;

/* Short, coded and too long to be coded, in turn. */
static znear_text text_of(size_t value) {
    static const char *const prefixes[] = {"", "customer ", "a customer whose name is too long for a dictionary "};
    static char names[VALUES][64];
    snprintf(names[value], sizeof names[value], "%s%zu", prefixes[value % COUNT_OF(prefixes)], value);
    return TEXT(names[value]);
}

static znear_filter filter_of(const standing *watch) {
    return (znear_filter){TEXT(watch->expression), watch->parameters, strstr(watch->expression, "$2") != NULL ? 2 : 1};
}

static znear_regions region_of(const standing *watch) {
    return (znear_regions){ZNEAR_BOX, 1, .lows = watch->low, .highs = watch->high};
}

/* Some of the forms pass more values once `number` has widened than they do before. */
static void draw_filter(world *self, standing *watch) {
    static const char *const forms[] = {"number = $1",
                                        "number > $1 and number < $2",
                                        "number >= 0 and number = $1",
                                        "number in ($1, $2) or name = '3'",
                                        "number != $1 and number in (0, $2)",
                                        "not (number = $1) and name = 'customer 4'",
                                        "number = $1 or number is null",
                                        "number in $1",
                                        "name = $1",
                                        "name in $1"};
    watch->expression = forms[random_below(&self->random, COUNT_OF(forms))];
    size_t halves = one_in(&self->random, 4) ? 2 : 1;
    for (size_t i = 0; i < VALUES; i++) {
        watch->texts[i] = text_of(random_below(&self->random, VALUES));
        watch->reals[i] = (double)random_below(&self->random, halves * VALUES) / (double)halves;
    }
    bool of_text = strncmp(watch->expression, "name", 4) == 0;
    znear_type type = of_text ? ZNEAR_TEXT : ZNEAR_DOUBLE;
    size_t count = one_in(&self->random, 2) ? VALUES : random_below(&self->random, 3);
    watch->list = (znear_list){type, count, .doubles = watch->reals, watch->texts};
    if (strstr(watch->expression, "in $1") != NULL) type = ZNEAR_LIST;
    watch->parameters[0] = (znear_value){type, .real = watch->reals[0], watch->texts[0], .list = &watch->list};
    watch->parameters[1] = (znear_value){ZNEAR_DOUBLE, .real = watch->reals[0] + 2};
}

static void reopen(world *self, uint64_t id) {
    standing *watch = &self->watches[id];
    znear_watcher_remove(self->watcher, id);
    *watch = (standing){.high = {SIDE, (double)(SIDE - random_below(&self->random, 3))}};
    draw_filter(self, watch);
    znear_watch_query query = {region_of(watch), .where = filter_of(watch)};
    assert_ok(znear_watcher_add(self->watcher, id, self->index, &query));
}

static void write_row(world *self) {
    static const znear_action actions[] = {ZNEAR_PUT, ZNEAR_UPSERT, ZNEAR_UPDATE, ZNEAR_UPDATE, ZNEAR_DELETE};
    randomness *random = &self->random;
    uint64_t id = random_below(random, POINTS);
    double point[] = {1, (double)random_below(random, SIDE + 2)};
    int64_t integer = (int64_t)random_below(random, VALUES);
    double real = one_in(random, 8) ? -0.0 : (double)random_below(random, (size_t)2 * VALUES) / 2;
    znear_text name = text_of(random_below(random, VALUES));
    znear_column columns[] = {{TEXT("number"), self->widened ? ZNEAR_DOUBLE : ZNEAR_INT, &integer, &real},
                              {TEXT("name"), one_in(random, 8) ? ZNEAR_NULL : ZNEAR_TEXT, .texts = &name}};
    znear_change change = {actions[random_below(random, COUNT_OF(actions))], 1, {&id}};
    if (change.action != ZNEAR_DELETE) {
        size_t first = random_below(random, 2);
        change.points = point;
        change.columns = columns + first;
        change.column_count = random_below(random, 3 - first);
        change.ttl_ms = one_in(random, 4) ? 50 : 0;
    }
    assert_ok(write_one(self->index, change));
}

static void read_events(world *self) {
    znear_advance(self->index);
    for (znear_events events; znear_watcher_next(self->watcher, &events);) {
        assert_ok(events.ending);
        for (size_t row = 0; row < events.rows.count; row++) {
            bool *member = &self->watches[events.watch].members[events.rows.ids[row]];
            assert_int_equal(*member, events.kinds[row] == ZNEAR_EXIT);
            *member = !*member;
        }
    }
}

static void check_members(const world *self, const standing *watch) {
    znear_stream *stream;
    znear_results rows = {0};
    bool wanted[POINTS] = {0};
    assert_ok(znear_stream_range(znear_live(self->index), &(znear_range){region_of(watch), filter_of(watch)}, &stream));
    assert_ok(znear_stream_next(stream, POINTS, &rows));
    for (size_t row = 0; row < rows.count; row++) wanted[rows.ids[row]] = true;
    expect(memcmp(wanted, watch->members, sizeof wanted) == 0, "the watch of %s has other members", watch->expression);
    znear_results_release(&rows);
    znear_stream_free(stream);
}

static void open_world(world *self, const char *kind, uint64_t seed) {
    const znear_field fields[] = {{TEXT("spare"), ZNEAR_INT}, {TEXT("number"), ZNEAR_INT}, {TEXT("name"), ZNEAR_TEXT}};
    *self = (world){{seed}, 1000};
    self->index = new_index(
        (znear_config){2, .kind = kind, .fields = fields, COUNT_OF(fields), .clock = read_fake_clock, &self->now});
    assert_ok(znear_watcher_new(NULL, &self->watcher));
}

static void close_world(world *self) {
    znear_watcher_free(self->watcher);
    znear_index_free(self->index);
}

static void watches_found_by_value_have_the_members_of_their_filters(void **state) {
    (void)state;
    static const char *const kinds[] = {"morton", "array", "kmeans"};
    static world self;
    for (uint64_t round = 0; round < setting("ZNEAR_ROUNDS", COUNT_OF(kinds)); round++) {
        open_world(&self, kinds[round % COUNT_OF(kinds)], setting("ZNEAR_SEED", 1) * 1000 + round);
        for (uint64_t id = 0; id < WATCHES; id++) reopen(&self, id);
        assert_true(self.index->watches->by_value.count > WATCHES / 2);
        for (int step = 0; step < STEPS; step++) {
            set_context("round %zu, step %d", (size_t)round, step);
            self.now++;
            self.widened = step > STEPS / 2;
            if (step == STEPS / 4) assert_ok(znear_settle(self.index));
            if (step == STEPS / 3)
                assert_ok(znear_alter(self.index, &(znear_alteration){.drops = (znear_text[]){TEXT("spare")}, 1}));
            if (step % 8 == 0) reopen(&self, random_below(&self.random, WATCHES));
            for (int row = 0; row < 4; row++) write_row(&self);
            read_events(&self);
            for (size_t id = 0; step % 6 == 0 && id < WATCHES; id++) check_members(&self, &self.watches[id]);
        }
        close_world(&self);
    }
}

/* Of the two tests, the one that all the watches share must not be the one that they are linked under. */
static void a_row_meets_few_of_the_watches_that_cover_it(void **state) {
    (void)state;

    enum { CUSTOMERS = 2000, FEW = 12 };

    static world self;
    open_world(&self, "morton", 1);
    const double point[] = {1, 2};
    for (int64_t customer = 0; customer < CUSTOMERS; customer++) {
        znear_watch_query query = {
            .where = {TEXT("spare = 0 and number = $1"), &(znear_value){ZNEAR_INT, customer}, 1}};
        query.k = customer % 2;
        query.point = query.k > 0 ? point : NULL;
        assert_ok(znear_watcher_add(self.watcher, (uint64_t)customer, self.index, &query));
    }
    const znear_column columns[] = {{TEXT("spare"), ZNEAR_INT, &(int64_t){0}},
                                    {TEXT("number"), ZNEAR_INT, &(int64_t){1234}}};
    assert_ok(write_one(self.index, (znear_change){ZNEAR_PUT, 1, .points = point, columns, COUNT_OF(columns)}));
    assert_in_range(self.index->watches->concern_count, 1, FEW);
    close_world(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(watches_found_by_value_have_the_members_of_their_filters),
        cmocka_unit_test(a_row_meets_few_of_the_watches_that_cover_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
