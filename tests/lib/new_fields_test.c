/* In every kind, a change to the fields costs what its own rows cost: no copy of the index, and no rebuild. */
#include "support/engine.h"

enum { MOST_POINTS = 12000, MOST_DIMENSION = 20, UNUSED_FIELDS = 16 };

static double points[MOST_POINTS * MOST_DIMENSION];
static int64_t seats[MOST_POINTS];
static znear_results results;

static znear_index *loaded(znear_config config, size_t count) {
    randomness random = {1};
    for (size_t i = 0; i < count * config.dimension; i++) points[i] = random_between(&random, -1, 1);
    for (size_t i = 0; i < count; i++) seats[i] = (int64_t)(i % 7);
    znear_index *index = new_index(config);
    znear_column column = {TEXT("seats"), ZNEAR_INT, seats};
    assert_ok(
        write_one(index, (znear_change){.count = count, .points = points, .columns = &column, .column_count = 1}));
    assert_ok(znear_settle(index));
    return index;
}

static size_t bytes_in_use(const znear_info *info) {
    return info->bytes - info->spare_bytes;
}

static size_t count_matches(const znear_view *view, const char *filter) {
    assert_ok(znear_total(view, &(znear_range){.where = WHERE(filter)}, ZNEAR_COUNT, (znear_text){0}, &results));
    return results.counts[0];
}

/* A stream is open meanwhile, and would have to keep whatever was copied. */
static void expect_cheap(znear_index *index, uint64_t id, znear_change change) {
    znear_stream *stream;
    assert_ok(znear_stream_range(znear_live(index), &(znear_range){0}, &stream));
    znear_info before = info_of(index);
    change.action = ZNEAR_UPDATE;
    change.count = 1;
    change.ids.numbers = &id;
    assert_ok(write_one(index, change));
    znear_info after = info_of(index);
    size_t allowance = bytes_in_use(&before) / 10;
    assert_in_range(znear_stream_footprint(stream).pinned, 0, allowance);
    assert_in_range(bytes_in_use(&after), 0, bytes_in_use(&before) + allowance);
    assert_in_range(after.pending, before.pending, before.pending + 2); /* A rebuild would lower it. */
    assert_false(after.rebuilding);
    assert_int_equal(after.trainings, before.trainings);
    znear_stream_free(stream);
    assert_ok(znear_check(index));
}

#define SETTING(...) ((znear_change){.columns = &(znear_column){__VA_ARGS__}, .column_count = 1})

static void a_change_of_fields_copies_and_rebuilds_nothing(void **state) {
    const char *kind = *state;
    bool vectors = strcmp(kind, "forest") == 0 || strcmp(kind, "kmeans") == 0 || strcmp(kind, "auto") == 0;
    bool diagram = strcmp(kind, "voronoi") == 0;
    size_t count = vectors || diagram ? MOST_POINTS / 3 : MOST_POINTS;
    /* Rebuilds that are due by the clock then wait for znear_tidy(), so any other would show. */
    znear_index *index = loaded((znear_config){.dimension = vectors ? MOST_DIMENSION : 2,
                                               .kind = kind,
                                               .tuning.eps = diagram ? 1 : 0,
                                               .rebuilds_in_tidy = true},
                                count);
    znear_view *old;
    assert_ok(znear_snapshot_take(index, &old));

    set_context("a new field");
    expect_cheap(index, 100, SETTING(TEXT("driver"), ZNEAR_TEXT, .texts = (znear_text[]){TEXT("Ada")}));
    set_context("the first expiry");
    expect_cheap(index, 200, (znear_change){.ttl_ms = 100000000});
    set_context("a wider int");
    expect_cheap(index, 300, SETTING(TEXT("seats"), ZNEAR_INT, (int64_t[]){INT64_C(1) << 40}));
    set_context("a double among ints");
    expect_cheap(index, 400, SETTING(TEXT("seats"), ZNEAR_DOUBLE, .doubles = POINT(2.5)));
    set_context("an absent value");
    expect_cheap(index, 500, SETTING(TEXT("seats"), ZNEAR_NULL));

    set_context("afterwards");
    const znear_view *live = znear_live(index);
    assert_true(info_of(index).expiring);
    assert_int_equal(count_matches(live, "driver = 'Ada' and id = 100"), 1);
    assert_int_equal(count_matches(live, "driver is null"), count - 1);
    assert_int_equal(count_matches(live, "seats > 6"), 1);
    assert_int_equal(count_matches(live, "seats > 2 and seats < 3"), 1);
    assert_int_equal(count_matches(live, "seats is null"), 1);
    assert_int_equal(count_matches(live, "seats in (0, 1, 2, 3, 4, 5, 6)"), count - 3);
    assert_int_equal(count_matches(old, "seats in (0, 1, 2, 3, 4, 5, 6)"), count);
    znear_snapshot_release(old);

    set_context("fields that no point has");
    assert_ok(znear_settle(index));
    znear_info before = info_of(index);
    char names[UNUSED_FIELDS][16];
    znear_field unused[UNUSED_FIELDS];
    for (int i = 0; i < UNUSED_FIELDS; i++) {
        sprintf(names[i], "unused%d", i);
        unused[i] = (znear_field){TEXT(names[i]), ZNEAR_INT + i % 3};
    }
    assert_ok(znear_widen(index, &(znear_config){.fields = unused, .field_count = UNUSED_FIELDS}, 0));
    const int no_field_types[] = {ZNEAR_TEXT + 1, 65283, -1};
    for (size_t i = 0; i < 2 * COUNT_OF(no_field_types); i++) {
        znear_field wrong = {i % 2 == 0 ? unused[0].name : znear_text_of("fresh"), (znear_type)no_field_types[i / 2]};
        assert_int_equal(znear_widen(index, &(znear_config){.fields = &wrong, .field_count = 1}, 0), ZNEAR_EINVAL);
        assert_contains(znear_error(), "must be int, double or text");
    }
    assert_ok(znear_tidy(index, 0, count, NULL));
    assert_false(info_of(index).rebuilding);
    assert_int_equal(info_of(index).pending, 0);
    expect_cheap(index, 600, SETTING(TEXT("seats"), ZNEAR_INT, seats));
    assert_ok(znear_settle(index)); /* A rebuild would be the time to make room for them. */
    znear_info after = info_of(index);
    assert_int_equal(after.config.field_count, 2 + UNUSED_FIELDS);
    assert_in_range(bytes_in_use(&after), 0, bytes_in_use(&before) + count * UNUSED_FIELDS / 4);
    znear_index_free(index);
}

int main(void) {
    struct CMUnitTest tests[16];
    size_t count = 0;
    for (const char *kind; count < COUNT_OF(tests) && (kind = znear_kind_name(count)) != NULL; count++)
        tests[count] =
            (struct CMUnitTest){kind, a_change_of_fields_copies_and_rebuilds_nothing, .initial_state = (void *)kind};
    int failed = _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
