/* Schemas, ids, filters and tokens: what is taken, what is refused, and in which words. */
#include "support/engine.h"

static znear_index *the_index;
static znear_results results;
static int64_t now;

static int start(void **state) {
    (void)state;
    now = 1000;
    the_index = new_index((znear_config){.dimension = 1, .clock = read_fake_clock, .clock_context = &now});
    return 0;
}

static int finish(void **state) {
    (void)state;
    znear_status status = znear_check(the_index);
    znear_index_free(the_index);
    znear_results_release(&results);
    return status;
}

#define INTS(name, ...) ((znear_column){TEXT(name), ZNEAR_INT, .ints = (int64_t[]){__VA_ARGS__}})
#define DOUBLES(name, ...) ((znear_column){TEXT(name), ZNEAR_DOUBLE, .doubles = (double[]){__VA_ARGS__}})
#define TEXTS(name, value) ((znear_column){TEXT(name), ZNEAR_TEXT, .texts = (znear_text[]){value}})

static znear_status put_with(uint64_t id, znear_column field) {
    return write_one(
        the_index,
        (znear_change){.count = 1, .ids = {&id}, .points = POINT((double)id), .columns = &field, .column_count = 1});
}

static znear_status count_where(znear_filter where) {
    return znear_total(znear_live(the_index), &(znear_range){.where = where}, ZNEAR_COUNT, (znear_text){0}, &results);
}

static size_t matches(const char *expression) {
    assert_ok(count_where(WHERE(expression)));
    return results.counts[0];
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

CASE(an_int_field_widens_only_where_that_is_exact) {
    assert_ok(put_with(1, INTS("n", 3)));
    assert_ok(put_with(2, INTS("n", (INT64_C(1) << 53) + 1)));
    assert_refused(put_with(3, DOUBLES("n", 0.5)), ZNEAR_EINVAL,
                   "cannot widen from int to double: it holds 9007199254740993");
    assert_int_equal(matches("n = 9007199254740993"), 1);
    assert_int_equal(matches("n = 9007199254740992"), 0);

    znear_view *before;
    assert_ok(znear_delete(the_index, 2, NULL));
    assert_ok(znear_snapshot_take(the_index, &before));
    assert_ok(put_with(3, DOUBLES("n", 0.5)));
    assert_int_equal(info_of(the_index).config.fields[0].type, ZNEAR_DOUBLE);
    assert_int_equal(matches("n = 3 or n = 0.5"), 2);
    assert_refused(put_with(4, INTS("n", INT64_MAX)), ZNEAR_EINVAL, "cannot hold 9223372036854775807 exactly");
    assert_refused(put_with(4, TEXTS("n", TEXT("3"))), ZNEAR_EINVAL, "is double, and cannot take text");

    assert_ok(znear_nearest(before, &(znear_query){.k = 5, .select.all_fields = true}, POINT(0), 1, &results));
    assert_true(results.count == 1 && results.columns[0].ints[0] == 3);
    znear_snapshot_release(before);
}

CASE(the_schema_outlives_the_points_and_a_refused_batch_adds_nothing) {
    assert_ok(put_with(1, INTS("kept", 1)));
    assert_ok(znear_delete(the_index, 1, NULL));
    assert_int_equal(matches("kept = 1"), 0);
    znear_change changes[] = {{.count = 1, .points = POINT(1), .columns = &INTS("lost", 1), .column_count = 1},
                              {.count = 2, .points = POINT(1, NAN)}};
    assert_refused(znear_write(the_index, &(znear_batch){changes, 2}, NULL), ZNEAR_EINVAL, "row 2:");
    changes[1] = (znear_change){ZNEAR_DELETE_WHERE, .where = WHERE("kept = 'one'")};
    assert_refused(znear_write(the_index, &(znear_batch){changes, 2}, NULL), ZNEAR_EINVAL, "cannot be compared");
    assert_refused(count_where(WHERE("lost = 1")), ZNEAR_EINVAL, "there is no field 'lost' (the index has kept)");
    assert_int_equal(info_of(the_index).stored, 0);
}

CASE(bad_values_are_refused) {
    static const char *const not_utf8[] = {"\xff", "a\xc3", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\x80"};
    for (size_t i = 0; i < COUNT_OF(not_utf8); i++)
        assert_refused(put_with(1, TEXTS("t", TEXT(not_utf8[i]))), ZNEAR_EINVAL, "not UTF-8");
    assert_refused(put_with(1, DOUBLES("d", INFINITY)), ZNEAR_EINVAL, "not a finite number");
    assert_refused(put_with(1, INTS("id", 1)), ZNEAR_EINVAL, "names a point's id");
    assert_refused(put_with(1, INTS("a\nb", 1)), ZNEAR_EINVAL, "control characters");
    assert_refused(
        write_one(the_index, (znear_change){.count = 1, .ids.texts = (znear_text[]){TEXT("a")}, .points = POINT(1)}),
        ZNEAR_EINVAL, "integer ids");
    assert_refused(write_one(the_index, (znear_change){ZNEAR_DELETE_WHERE, 1, .ids = {&(uint64_t){1}}}), ZNEAR_EINVAL,
                   "takes no ids");

    char *large = memset(malloc(ZNEAR_MAX_TEXT_BYTES + 1), 'x', ZNEAR_MAX_TEXT_BYTES + 1);
    large[5] = '\0';
    assert_refused(put_with(1, TEXTS("t", ((znear_text){large, ZNEAR_MAX_TEXT_BYTES + 1}))), ZNEAR_ELIMIT, "limit");
    assert_ok(put_with(1, TEXTS("t", ((znear_text){large, ZNEAR_MAX_TEXT_BYTES}))));
    assert_ok(
        znear_nearest(znear_live(the_index), &(znear_query){.k = 1, .select.all_fields = true}, POINT(0), 1, &results));
    assert_int_equal(results.columns[0].texts[0].size, ZNEAR_MAX_TEXT_BYTES);
    assert_memory_equal(results.columns[0].texts[0].bytes, large, ZNEAR_MAX_TEXT_BYTES);
    free(large);
}

CASE(the_widest_schema_works) {
    char name[16];
    for (int64_t i = 0; i <= ZNEAR_MAX_FIELDS; i++) {
        sprintf(name, "f%d", (int)i);
        assert_int_equal(put_with(i, INTS(name, i)), i < ZNEAR_MAX_FIELDS ? ZNEAR_OK : ZNEAR_ELIMIT);
    }
    assert_ok(write_one(the_index, (znear_change){.count = 1, .points = POINT(1), .ttl_ms = 5}));
    assert_int_equal(matches("f127 = 127 or f0 = 0"), 2);
}

CASE(new_ids_lie_above_every_id_ever_used) {
    znear_outcome outcome = {0};
    znear_batch two = {&(znear_change){.count = 2, .points = POINT(1, 2)}, 1};
    assert_ok(znear_write(the_index, &two, &outcome));
    assert_int_equal(outcome.first_id, 0);
    assert_ok(znear_put(the_index, 40, POINT(0)));
    assert_ok(znear_delete(the_index, 40, NULL));
    assert_ok(put_with(7, INTS("rebuilds", 1)));
    assert_ok(znear_write(the_index, &two, &outcome));
    assert_int_equal(outcome.first_id, 41);
    assert_ok(znear_put(the_index, UINT64_MAX, POINT(0)));
    assert_refused(znear_write(the_index, &two, &outcome), ZNEAR_ELIMIT, "no ids are left");
    assert_int_equal(matches("id = 18446744073709551615"), 1);
}

CASE(a_syntax_error_points_at_its_place) {
    static const char *const faults[][2] = {
        {"n = ", "at its end: expected a number"},
        {"n = 1 and and n = 2", "column 11, at `and n = 2`: there is no field 'and'"},
        {"(n = 1", "at its end: expected `and`, `or` or `)`"},
        {"n = 1)", "column 6, at `)`"},
        {"t = 'é' or n ~ 1", "column 14, at `~ 1`: unexpected character"},
        {"t = 'open", "column 5, at `'open`: this quote is never closed"},
        {"t = free", "'text' in single quotes"},
        {"n = 12abc", "this is not a number"},
        {"n = null", "write `is null`"},
        {"n in ()", "column 7"},
        {"n = $1", "no such parameter"},
        {"n = 'one'", "'n' is a number, and cannot be compared with text"},
        {"t in ('a', 2)", "column 12, at `2)`: 't' is text"},
        {"id = 'a'", "'id' is a number"},
        {" ", "expected a field's name"},
    };
    assert_ok(put_with(1, INTS("n", 1)));
    assert_ok(put_with(2, TEXTS("t", TEXT("x' or t != 'x"))));
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_refused(count_where(WHERE(faults[i][0])), ZNEAR_EINVAL, faults[i][1]);
    assert_int_equal(matches("n = 2 and n = 3 or n = 1"), 1);
    assert_int_equal(matches("not n = 2 and n = 3"), 0);

    assert_ok(
        count_where((znear_filter){TEXT("t = $1"), &(znear_value){ZNEAR_TEXT, .text = TEXT("y' or t != 'y")}, 1}));
    assert_int_equal(results.counts[0], 0);
}

CASE(true_and_false_are_one_and_zero_and_may_also_name_fields) {
    assert_ok(put_with(1, INTS("open", 1)));
    assert_ok(put_with(2, INTS("open", 0)));
    assert_ok(put_with(3, INTS("true", 0)));
    assert_ok(put_with(4, TEXTS("false", TEXT("true"))));
    assert_int_equal(matches("open = true and id = 1"), 1);
    assert_int_equal(matches("open = FALSE and id = 2"), 1);
    assert_int_equal(matches("open in (True, false)"), 2);
    assert_int_equal(matches("true = false and id = 3"), 1);
    assert_int_equal(matches("true = true"), 0);
    assert_int_equal(matches("false = 'true'"), 1);
    assert_refused(count_where(WHERE("false = true")), ZNEAR_EINVAL, "'false' is text");
    assert_refused(count_where(WHERE("open = \"true\"")), ZNEAR_EINVAL, "expected a number");
}

static const char *repeated(const char *before, const char *middle, const char *after, size_t times) {
    static char text[200000];
    char *end = text;
    for (size_t i = 0; i < times; i++) end = stpcpy(end, before);
    end = stpcpy(end, middle);
    for (size_t i = 0; i < times; i++) end = stpcpy(end, after);
    return text;
}

CASE(filters_have_limits) {
    assert_ok(
        write_one(the_index, (znear_change){.count = 2, .points = POINT(1, 2), .expires_at = (int64_t[]){0, 1001}}));
    now++;
    assert_int_equal(
        matches(repeated("id = 9 or id < 5 and (", "id = 7 or id < 5 and id in (0, 1)", ")", ZNEAR_MAX_FILTER_DEPTH)),
        1);
    assert_refused(count_where(WHERE(repeated("(", "id = 0", ")", ZNEAR_MAX_FILTER_DEPTH + 1))), ZNEAR_ELIMIT, "deep");
    assert_int_equal(matches(repeated("id = 5 or ", "id = 0", "", ZNEAR_MAX_FILTER_TESTS - 1)), 1);
    assert_refused(count_where(WHERE(repeated("id = 5 or ", "id = 0", "", ZNEAR_MAX_FILTER_TESTS))), ZNEAR_ELIMIT,
                   "tests");
    assert_int_equal(matches(repeated("not ", "id = 0", "", 10000)), 1);
    assert_refused(count_where(WHERE(repeated(" ", "id = 0", "", ZNEAR_MAX_FILTER_BYTES))), ZNEAR_ELIMIT, "bytes");
}

CASE(a_token_is_good_only_whole_and_for_its_own_query) {
    for (int i = 0; i < 5; i++) assert_ok(znear_put(the_index, i, POINT(i)));
    const znear_query first = {
        .k = 2, .paged = true, .scope = TEXT("a"), .where = {TEXT("id < $1"), &(znear_value){ZNEAR_INT, 9}, 1}};
    const znear_view *view = znear_live(the_index);
    assert_ok(znear_nearest(view, &first, POINT(0), 1, &results));
    char token[600] = "";
    znear_query next = first;
    next.after = (znear_text){memcpy(token, results.after.bytes, results.after.size), results.after.size};

    znear_query others[] = {next, next, next, next, next, next};
    others[0].scope = TEXT("b");
    others[1].capped = true;
    others[2].where = WHERE("id < 9");
    others[3].where.parameters = &(znear_value){ZNEAR_INT, 8};
    others[4].except.numbers = &(uint64_t){3};
    others[5].after.size -= 2;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_refused(znear_nearest(view, &others[i], POINT(0), 1, &results), ZNEAR_EINVAL, "token");
    assert_refused(znear_nearest(view, &next, POINT(1), 1, &results), ZNEAR_EINVAL, "token");
    for (size_t at = 0; at < next.after.size; token[at++] ^= 1) {
        token[at] ^= 1;
        assert_refused(znear_nearest(view, &next, POINT(0), 1, &results), ZNEAR_EINVAL, "token");
    }
    assert_ok(znear_delete(the_index, 1, NULL)); /* It goes on even without the point it stopped at. */
    assert_ok(znear_nearest(view, &next, POINT(0), 1, &results));
    assert_true(results.count == 2 && results.ids[0] == 2);
}

CASE(an_expired_point_stays_expired_when_the_clock_steps_back) {
    assert_ok(write_one(the_index, (znear_change){.count = 1, .points = POINT(1), .ttl_ms = 10}));
    now += 9;
    assert_int_equal(matches(""), 1);
    now += 1;
    assert_int_equal(matches(""), 0);
    now -= 500;
    assert_int_equal(matches(""), 0);
}

CASE(a_sum_too_large_is_an_error) {
    for (int i = 0; i < 2; i++) assert_ok(put_with(i, INTS("n", INT64_MAX)));
    assert_refused(znear_total(znear_live(the_index), &(znear_range){0}, ZNEAR_SUM, TEXT("n"), &results), ZNEAR_ELIMIT,
                   "too large");
    assert_ok(put_with(2, INTS("n", -INT64_MAX)));
    assert_ok(znear_total(znear_live(the_index), &(znear_range){0}, ZNEAR_SUM, TEXT("n"), &results));
    assert_int_equal(results.columns[0].ints[0], INT64_MAX);
}

#define FRESH(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        FRESH(an_int_field_widens_only_where_that_is_exact),
        FRESH(the_schema_outlives_the_points_and_a_refused_batch_adds_nothing),
        FRESH(bad_values_are_refused),
        FRESH(the_widest_schema_works),
        FRESH(new_ids_lie_above_every_id_ever_used),
        FRESH(a_syntax_error_points_at_its_place),
        FRESH(true_and_false_are_one_and_zero_and_may_also_name_fields),
        FRESH(filters_have_limits),
        FRESH(a_token_is_good_only_whole_and_for_its_own_query),
        FRESH(an_expired_point_stays_expired_when_the_clock_steps_back),
        FRESH(a_sum_too_large_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
