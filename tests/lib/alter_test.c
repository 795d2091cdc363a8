/* Altering fields: in random histories of every kind, in zone sets, under watches, and when memory runs out. */
#include "lib/history.h"
#include "support/scarcity.h"
#include "znear_host.h"
#include "znear_watcher.h"

#define ITEMS(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define DECLARE(...) .fields = ITEMS(znear_field, __VA_ARGS__)
#define DROP(...) .drops = ITEMS(znear_text, __VA_ARGS__)
#define RENAME(...) .renames = ITEMS(znear_field_rename, __VA_ARGS__)
#define ALTER(index, ...) znear_alter(index, &(znear_alteration){__VA_ARGS__})

static const struct {
    const char *kind;
    oracle_space space;
    size_t size;
} kinds[] = {
    {"morton", {ZNEAR_GEO, 0, 2}, 900},      {"morton", {ZNEAR_L1, 0, 5}, 400},   {"array", {ZNEAR_L2, 0, 3}, 400},
    {"shifted", {ZNEAR_L2, 0, 2}, 400},      {"kdtree", {ZNEAR_L2, 0, 3}, 700},   {"voronoi", {ZNEAR_L2, 0, 2}, 200},
    {"kmeans", {ZNEAR_COSINE, 0, 20}, 2500}, {"forest", {ZNEAR_L2, 0, 24}, 2500}, {"auto", {ZNEAR_DOT, 0, 17}, 2500},
};

static history_plan plan_of(size_t which, size_t size, uint64_t number) {
    history_plan plan = plan_for(kinds[which].space, number % SCATTER_COUNT, size, 700000 + number);
    plan.kind = kinds[which].kind;
    plan.tuning.trees = strcmp(plan.kind, "forest") == 0;
    plan.fields = plan.alters = true;
    plan.rebuilds_in_tidy = number % 2 == 0;
    return plan;
}

/* Streams stay open across the alters, and rebuilds run in the background. */
static void every_kind_agrees_with_brute_force_across_alters(void **state) {
    (void)state;
    const char *kernel = use_kernel("baseline");
    for (size_t i = 0; i < COUNT_OF(kinds) * setting("ZNEAR_ALTER_ROUNDS", 2); i++) {
        history_plan plan = plan_of(i % COUNT_OF(kinds), kinds[i % COUNT_OF(kinds)].size, i);
        run_history(&plan, 12, kernel);
    }
    unsetenv("ZNEAR_KERNEL");
}

/* ---- Memory ---- */

static size_t successes;
static bool struck;

static znear_status alter_in_scarcity(znear_index *index, const znear_alteration *alteration) {
    scarcity_begin(successes);
    znear_status status = znear_alter(index, alteration);
    struck = scarcity_end(&(size_t){0});
    assert_true(status == ZNEAR_OK || (struck && status == ZNEAR_ENOMEM));
    return status;
}

static void an_alter_that_finds_no_memory_changes_nothing(void **state) {
    (void)state;
    for (size_t which = 0; which <= 4; which += 4) {
        long before = live_allocations();
        size_t refusals = 0;
        for (successes = 0, struck = true; struck; successes++) {
            set_context("%s, allocation %zu", kinds[which].kind, successes);
            history history;
            history_plan plan = plan_of(which, 300, 2);
            plan.indexed = true;
            history_begin(&history, &plan);
            assert_ok(history_write(&history, 250));
            history.random = (randomness){4};
            refusals += history_alter(&history, alter_in_scarcity) != ZNEAR_OK;
            assert_ok(znear_check(history.index));
            history_check_listing(&history);
            history_end(&history);
            assert_int_equal(live_allocations(), before);
        }
        assert_true(refusals > 2);
    }
}

/* Point i is at (i, 0). Its `note` is long and its own, its `rank` is i, and its `parity` is i % 2. */
static znear_index *new_line(const char *kind, size_t count) {
    enum { NOTE_BYTES = 200 };

    znear_index *index = new_index((znear_config){.dimension = 2, .kind = kind, .rebuilds_in_tidy = true});
    for (uint64_t id = 0; id < count; id++) {
        char note[NOTE_BYTES];
        snprintf(note, sizeof note, "%0*d", NOTE_BYTES - 1, (int)id);
        znear_column columns[] = {{TEXT("note"), ZNEAR_TEXT, .texts = &(znear_text){note, NOTE_BYTES - 1}},
                                  {TEXT("rank"), ZNEAR_INT, &(int64_t){(int64_t)id}},
                                  {TEXT("parity"), ZNEAR_INT, &(int64_t){(int64_t)id % 2}}};
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, 1, {&id}, POINT((double)id, 0), columns, 3}));
    }
    return index;
}

static size_t count_in(const znear_view *view, const char *where) {
    znear_results results = {0};
    assert_ok(znear_total(view, &(znear_range){.where = WHERE(where)}, ZNEAR_COUNT, TEXT(""), &results));
    size_t count = results.counts[0];
    znear_results_release(&results);
    return count;
}

static void a_dropped_field_gives_back_its_memory_and_its_slot(void **state) {
    (void)state;
    znear_index *index = new_line(NULL, 20000);
    size_t before = info_of(index).bytes;
    assert_ok(ALTER(index, DROP(TEXT("note"))));
    assert_true(info_of(index).bytes < before / 2);
    znear_index_free(index);

    index = new_line(NULL, 10);
    for (int turn = 0; turn < 2 * ZNEAR_MAX_FIELDS; turn++)
        assert_ok(ALTER(index, DROP(TEXT("note")), DECLARE({TEXT("note"), ZNEAR_INT + turn % 3})));
    assert_int_equal(count_in(znear_live(index), "note is null and rank >= 4"), 6);
    znear_index_free(index);
}

/* ---- Rules ---- */

static void a_wrong_alter_is_refused_whole(void **state) {
    (void)state;
    znear_index *index = new_line(NULL, 10);
    znear_text note = TEXT("note"), rank = TEXT("rank"), other = TEXT("other");
    assert_refused(ALTER(index, DROP(note, other)), ZNEAR_EINVAL, "no field 'other'");
    assert_refused(ALTER(index, DROP(note, note)), ZNEAR_EINVAL, "twice");
    assert_refused(ALTER(index, DROP(note), RENAME({note, other})), ZNEAR_EINVAL, "twice");
    assert_refused(ALTER(index, RENAME({note, rank})), ZNEAR_EINVAL, "already is a field 'rank'");
    assert_refused(ALTER(index, RENAME({note, other}, {rank, other})), ZNEAR_EINVAL, "already is a field 'other'");
    assert_refused(ALTER(index, RENAME({note, TEXT("id")})), ZNEAR_EINVAL, "'id'");
    assert_refused(ALTER(index, RENAME({note, TEXT("")})), ZNEAR_EINVAL, "1 to 64 bytes");
    assert_refused(ALTER(index, DROP(note), DECLARE({rank, ZNEAR_TEXT})), ZNEAR_EINVAL, "'rank' is int");
    assert_refused(ALTER(index, DECLARE({other, ZNEAR_NULL})), ZNEAR_EINVAL, "int, double or text");
    assert_refused(ALTER(index, DECLARE({other, ZNEAR_INT}, {other, ZNEAR_INT})), ZNEAR_EINVAL, "twice");

    char names[ZNEAR_MAX_FIELDS][8];
    znear_field many[ZNEAR_MAX_FIELDS];
    for (int i = 0; i < ZNEAR_MAX_FIELDS; i++) {
        snprintf(names[i], sizeof names[i], "f%d", i);
        many[i] = (znear_field){TEXT(names[i]), ZNEAR_INT, true};
    }
    assert_refused(ALTER(index, many, ZNEAR_MAX_INDEXED_FIELDS + 1), ZNEAR_ELIMIT, "indexed fields");
    for (int i = 0; i < ZNEAR_MAX_FIELDS; i++) many[i].indexed = false;
    assert_refused(ALTER(index, many, ZNEAR_MAX_FIELDS), ZNEAR_ELIMIT, "at most 128 fields");
    assert_int_equal(info_of(index).config.field_count, 3);
    assert_int_equal(count_in(znear_live(index), "note is not null and rank >= 4"), 6);
    znear_index_free(index);
}

static void a_snapshot_keeps_the_old_names_and_values(void **state) {
    (void)state;
    znear_index *index = new_line(NULL, 10);
    znear_view *first, *second;
    assert_ok(znear_snapshot_take(index, &first));
    assert_ok(ALTER(index, RENAME({TEXT("rank"), TEXT("parity")}, {TEXT("parity"), TEXT("rank")})));
    assert_ok(znear_snapshot_take(index, &second));
    assert_ok(ALTER(index, DROP(TEXT("rank")), RENAME({TEXT("note"), TEXT("rank")})));
    assert_int_equal(count_in(first, "rank = 1"), 1);
    assert_int_equal(count_in(second, "rank = 1"), 5);
    assert_int_equal(count_in(znear_live(index), "rank > '' and parity < 3"), 3);
    znear_snapshot_release(first);
    znear_snapshot_release(second);
    znear_index_free(index);
}

static bool stop_at_once(void *unused) {
    (void)unused;
    return true;
}

static void a_built_kind_is_built_again_unless_the_alter_is_stopped(void **state) {
    (void)state;
    znear_index *index = new_line("kdtree", 500);
    assert_int_equal(ALTER(index, DROP(TEXT("note")), .watch = {stop_at_once}), ZNEAR_ESTOPPED);
    assert_int_equal(info_of(index).pending, 500);
    assert_ok(ALTER(index, DROP(TEXT("note"))));
    assert_int_equal(info_of(index).pending, 0);
    znear_index_free(index);
}

/* ---- Zone sets ---- */

static void a_zone_set_keeps_its_regions(void **state) {
    (void)state;
    znear_index *set = new_index((znear_config){.dimension = 2, .zones = true});
    for (uint64_t id = 0; id < 100; id++) {
        znear_regions ball = {ZNEAR_BALL, 1, POINT((double)id, 0), &(double){1}};
        znear_column columns[] = {{TEXT("a"), ZNEAR_INT, &(int64_t){7}}, {TEXT("b"), ZNEAR_INT, &(int64_t){id % 2}}};
        assert_ok(write_one(set, (znear_change){ZNEAR_PUT, 1, {&id}, NULL, columns, 2, .row_regions = &ball}));
    }
    assert_refused(ALTER(set, DROP(TEXT(""))), ZNEAR_EINVAL, "1 to 64 bytes");
    assert_ok(ALTER(set, DROP(TEXT("a")), RENAME({TEXT("b"), TEXT("odd")}), DECLARE({TEXT("odd"), ZNEAR_INT, true})));
    assert_ok(znear_check(set));
    znear_results found = {0};
    znear_locate_query query = {.where = WHERE("odd = 1"), .select.all_fields = true};
    assert_ok(znear_locate(set, &query, POINT(10, 0), 1, &found));
    assert_true(found.count == 2 && found.ids[0] == 9 && found.ids[1] == 11 && found.column_count == 1);
    znear_results_release(&found);
    znear_index_free(set);
}

/* ---- Watches ---- */

static void a_watch_goes_on_unless_its_fields_have_changed_their_meaning(void **state) {
    (void)state;
    znear_text note = TEXT("note"), rank = TEXT("rank"), parity = TEXT("parity");

    const struct {
        znear_watch_query query;
        bool goes_on;
    } cases[] = {
        {{.moves = false}, true},
        {{.where = WHERE("parity = 1 and id < 99")}, true},
        {{.point = POINT(20, 0), .k = 2, .where = WHERE("parity = 1")}, true},
        {{.select = {.fields = &note, .field_count = 1}}, true},
        {{.select = {.fields = &parity, .field_count = 1}}, false},
        {{.select.all_fields = true}, false},
        {{.where = WHERE("parity = 1 or rank = 0.5")}, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_context("case %zu", i);
        znear_index *index = new_line(NULL, 10);
        znear_watcher *watcher;
        znear_events events;
        assert_ok(znear_watcher_new(NULL, &watcher));
        assert_ok(znear_watcher_add(watcher, 1, index, &cases[i].query));
        while (znear_watcher_next(watcher, &events)) assert_ok(events.ending);
        assert_ok(ALTER(index, DECLARE({rank, ZNEAR_INT, true}, {TEXT("more"), ZNEAR_TEXT})));
        assert_false(znear_watcher_next(watcher, &events));

        assert_ok(ALTER(index, DROP(rank)));
        znear_column odd = {parity, ZNEAR_INT, &(int64_t){1}};
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, 1, {&(uint64_t){21}}, POINT(21, 0), &odd, 1}));
        assert_true(znear_watcher_next(watcher, &events));
        assert_int_equal(events.ending, cases[i].goes_on ? ZNEAR_OK : ZNEAR_ECHANGED);
        size_t last = events.rows.count - 1;
        if (cases[i].goes_on) assert_true(events.kinds[last] == ZNEAR_ENTER && events.rows.ids[last] == 21);
        znear_watcher_free(watcher);
        znear_index_free(index);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_agrees_with_brute_force_across_alters),
        cmocka_unit_test(an_alter_that_finds_no_memory_changes_nothing),
        cmocka_unit_test(a_dropped_field_gives_back_its_memory_and_its_slot),
        cmocka_unit_test(a_wrong_alter_is_refused_whole),
        cmocka_unit_test(a_snapshot_keeps_the_old_names_and_values),
        cmocka_unit_test(a_built_kind_is_built_again_unless_the_alter_is_stopped),
        cmocka_unit_test(a_zone_set_keeps_its_regions),
        cmocka_unit_test(a_watch_goes_on_unless_its_fields_have_changed_their_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
