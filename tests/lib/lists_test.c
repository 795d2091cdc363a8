/* List parameters and unsigned ones, against a scan that compares every point with every member. */
#include <inttypes.h>

#include "support/engine.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)
#define LIST_OF(...) ((znear_value){ZNEAR_LIST, .list = &(znear_list){__VA_ARGS__}})
#define BOUND(expression, ...)                                                                                         \
    ((znear_filter){TEXT(expression), (znear_value[]){__VA_ARGS__}, COUNT_OF(((znear_value[]){__VA_ARGS__}))})

#define TOP_BIT (UINT64_C(1) << 63)

enum { POINTS = 1500, MOST_MEMBERS = 2000, WORDS = 400, MOST_TESTS = 3 };

/* What a test can name. The first is the id, and the others are fields. */
enum { ID, WHOLE, REAL, LABEL, SUBJECTS };

static const char *const subject_names[] = {"id", "whole", "real", "label"};

static znear_results results;

/* ---- The model ---- */

/* The point at position i has the coordinates (i, 0). */
typedef struct model {
    randomness random;
    znear_index *index;
    bool text_ids;
    znear_value points[POINTS][SUBJECTS];
    bool deleted[POINTS];
    char id_texts[POINTS][32];
    char words[WORDS][32];
} model;

static bool is_text(const model *model, int subject) {
    return subject == LABEL || (subject == ID && model->text_ids);
}

/* False if the number has a fraction, or is far beyond 64 bits. */
static bool as_whole(znear_value number, __int128 *whole) {
    if (number.type == ZNEAR_DOUBLE && (number.real != floor(number.real) || fabs(number.real) > 0x1p70)) return false;
    if (number.type == ZNEAR_DOUBLE) *whole = (__int128)number.real;
    if (number.type == ZNEAR_INT) *whole = number.integer;
    if (number.type == ZNEAR_UINT) *whole = number.unsigned_integer;
    return true;
}

static bool are_equal(znear_value a, znear_value b) {
    if (a.type == ZNEAR_TEXT) return a.text.size == b.text.size && memcmp(a.text.bytes, b.text.bytes, a.text.size) == 0;
    if (a.type == ZNEAR_DOUBLE && b.type == ZNEAR_DOUBLE) return a.real == b.real;
    __int128 x = 0;
    __int128 y = 0;
    return as_whole(a, &x) && as_whole(b, &y) && x == y;
}

static int64_t random_int(randomness *random) {
    static const int64_t edges[] = {INT64_MIN,
                                    INT64_MIN + 1,
                                    INT64_MAX,
                                    INT64_MAX - 1,
                                    INT64_C(1) << 53,
                                    (INT64_C(1) << 53) + 1,
                                    -(INT64_C(1) << 53) - 1,
                                    0,
                                    -1};
    return one_in(random, 10) ? edges[random_below(random, COUNT_OF(edges))] : (int64_t)random_below(random, 600) - 100;
}

static double random_double(randomness *random) {
    static const double edges[] = {0.0, -0.0, 0x1p53, -0x1p53, 0x1p63, -0x1p63, 0x1p64, 1e300, 5e-324, 0.1};
    return one_in(random, 10) ? edges[random_below(random, COUNT_OF(edges))]
                              : (double)random_below(random, 900) / 2 - 50;
}

/* Distinct for each position: small ones, ones around 2^53 and 2^63, and the largest. */
static uint64_t id_at(size_t position) {
    static const uint64_t starts[] = {0, (UINT64_C(1) << 53) - 9, TOP_BIT - 9, UINT64_MAX - (POINTS / 4 - 1)};
    return starts[position % 4] + position / 4;
}

/* Words are short and long, and among them are the empty one and some with a NUL at their end. */
static znear_text random_word(model *model) {
    size_t which = random_below(&model->random, WORDS);
    return (znear_text){model->words[which], which == 0 ? 0 : strlen(model->words[which]) + one_in(&model->random, 20)};
}

static void draw_point(model *model, size_t position) {
    randomness *random = &model->random;
    znear_value *point = model->points[position];
    snprintf(model->id_texts[position], sizeof *model->id_texts, "%s%zu", position % 2 ? "courier-" : "", position);
    point[ID] = model->text_ids ? (znear_value){ZNEAR_TEXT, .text = TEXT(model->id_texts[position])}
                                : (znear_value){ZNEAR_UINT, .unsigned_integer = id_at(position)};
    /* In runs of neighbours a field is constant or absent, so that whole blocks match or fail. */
    size_t run = position / 100 % 5;
    point[WHOLE] = (znear_value){ZNEAR_INT, .integer = run == 0 ? 7 : random_int(random)};
    point[REAL] = (znear_value){ZNEAR_DOUBLE, .real = run == 0 ? 7 : random_double(random)};
    point[LABEL] = (znear_value){ZNEAR_TEXT, .text = run == 0 ? TEXT(model->words[7]) : random_word(model)};
    for (int field = WHOLE; field < SUBJECTS; field++)
        if (run == 1 || (run > 2 && one_in(random, 4))) point[field].type = ZNEAR_NULL;
}

static znear_ids ids_of(const znear_value *id) {
    return id->type == ZNEAR_TEXT ? (znear_ids){.texts = &id->text} : (znear_ids){.numbers = &id->unsigned_integer};
}

static void put_point(model *model, size_t position) {
    const znear_value *point = model->points[position];
    znear_column columns[] = {{TEXT("whole"), point[WHOLE].type, .ints = &point[WHOLE].integer},
                              {TEXT("real"), point[REAL].type, .doubles = &point[REAL].real},
                              {TEXT("label"), point[LABEL].type, .texts = &point[LABEL].text}};
    znear_change put = {ZNEAR_PUT, 1, ids_of(&point[ID]), POINT((double)position, 0), columns, COUNT_OF(columns)};
    assert_ok(write_one(model->index, put));
    model->deleted[position] = false;
}

static model *model_new(uint64_t seed, const char *kind, bool text_ids, bool indexed) {
    model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->random.state = seed;
    model->text_ids = text_ids;
    znear_field fields[] = {{TEXT("whole"), ZNEAR_INT, indexed},
                            {TEXT("real"), ZNEAR_DOUBLE, indexed},
                            {TEXT("label"), ZNEAR_TEXT, indexed}};
    model->index = new_index((znear_config){2, .kind = kind, .text_ids = text_ids, .fields = fields, .field_count = 3});
    for (size_t i = 0; i < WORDS; i++)
        snprintf(model->words[i], sizeof *model->words, "%s%zu", i % 3 == 0 ? "a longer wörd " : "w", i);
    for (size_t i = 0; i < POINTS; i++) {
        draw_point(model, i);
        put_point(model, i);
        if (i == POINTS - 50) assert_ok(znear_settle(model->index)); /* The rest are searched on the side. */
    }
    return model;
}

static void model_free(model *model) {
    assert_ok(znear_check(model->index));
    znear_index_free(model->index);
    free(model);
}

/* ---- Random filters ---- */

typedef struct list_test {
    int subject;
    bool not_in;  /* written `not in` */
    bool negated; /* written with `not` in front */
    znear_list list;
    znear_value members[MOST_MEMBERS];
    int64_t ints[MOST_MEMBERS];
    uint64_t uints[MOST_MEMBERS];
    double doubles[MOST_MEMBERS];
    znear_text texts[MOST_MEMBERS];
} list_test;

/* Tests joined by one operator. */
typedef struct drawn_filter {
    size_t count;
    bool any;     /* the operator is `or` */
    bool negated; /* as a whole */
    list_test tests[MOST_TESTS];
    znear_value parameters[MOST_TESTS];
    char expression[200];
    bool matches[POINTS];
    size_t match_count;
} drawn_filter;

static znear_value random_member(model *model, int subject, znear_type type) {
    randomness *random = &model->random;
    size_t position = random_below(random, POINTS);
    bool like_id = subject == ID && !one_in(random, 4);
    if (type == ZNEAR_TEXT)
        return like_id ? model->points[position][ID] : (znear_value){type, .text = random_word(model)};
    if (type == ZNEAR_INT)
        return (znear_value){type, .integer = like_id ? (int64_t)id_at(position) : random_int(random)};
    if (type == ZNEAR_UINT)
        return (znear_value){type, .unsigned_integer = like_id ? id_at(position) : (uint64_t)random_int(random)};
    if (one_in(random, 100)) return (znear_value){type, .real = one_in(random, 2) ? INFINITY : -INFINITY};
    return (znear_value){type, .real = like_id ? (double)id_at(position) : random_double(random)};
}

static void draw_test(model *model, list_test *test) {
    static const size_t most_members[] = {1, 3, 10, 70, 300, MOST_MEMBERS};
    static const znear_type number_types[] = {ZNEAR_INT, ZNEAR_UINT, ZNEAR_DOUBLE};
    randomness *random = &model->random;
    test->subject = (int)random_below(random, SUBJECTS);
    test->not_in = one_in(random, 3);
    test->negated = one_in(random, 4);
    znear_type type = is_text(model, test->subject) ? ZNEAR_TEXT : number_types[random_below(random, 3)];
    size_t count = random_below(random, most_members[random_below(random, COUNT_OF(most_members))] + 1);
    for (size_t i = 0; i < count; i++) {
        test->members[i] = random_member(model, test->subject, type);
        test->ints[i] = test->members[i].integer;
        test->uints[i] = test->members[i].unsigned_integer;
        test->doubles[i] = test->members[i].real;
        test->texts[i] = test->members[i].text;
    }
    test->list = (znear_list){type, count};
    if (type == ZNEAR_INT) test->list.ints = test->ints;
    if (type == ZNEAR_UINT) test->list.uints = test->uints;
    if (type == ZNEAR_DOUBLE) test->list.doubles = test->doubles;
    if (type == ZNEAR_TEXT) test->list.texts = test->texts;
}

/* SQL's truth values: `and` takes the least, `or` the greatest, and `not` changes the sign. */
enum { NO = -1, UNKNOWN = 0, YES = 1 };

static int judge_test(const list_test *test, const znear_value *point) {
    if (point[test->subject].type == ZNEAR_NULL) return UNKNOWN;
    bool found = false;
    for (size_t i = 0; i < test->list.count && !found; i++) found = are_equal(point[test->subject], test->members[i]);
    return (found != test->not_in) != test->negated ? YES : NO;
}

static bool passes(const drawn_filter *filter, const znear_value *point) {
    int truth = filter->any ? NO : YES;
    for (size_t i = 0; i < filter->count; i++) {
        int next = judge_test(&filter->tests[i], point);
        if (filter->any ? next > truth : next < truth) truth = next;
    }
    return truth == (filter->negated ? NO : YES);
}

static znear_filter draw_filter(model *model, drawn_filter *filter) {
    randomness *random = &model->random;
    filter->count = one_in(random, 2) ? 1 : 1 + random_below(random, MOST_TESTS);
    filter->any = one_in(random, 2);
    filter->negated = one_in(random, 5);
    char *end = stpcpy(filter->expression, filter->negated ? "not (" : "(");
    for (size_t i = 0; i < filter->count; i++) {
        list_test *test = &filter->tests[i];
        draw_test(model, test);
        filter->parameters[i] = (znear_value){ZNEAR_LIST, .list = &test->list};
        if (i > 0) end = stpcpy(end, filter->any ? " or " : " and ");
        end += sprintf(end, "%s%s %s $%zu", test->negated ? "not " : "", subject_names[test->subject],
                       test->not_in ? "not in" : "in", i + 1);
    }
    stpcpy(end, ")");
    filter->match_count = 0;
    for (size_t i = 0; i < POINTS; i++) {
        filter->matches[i] = !model->deleted[i] && passes(filter, model->points[i]);
        filter->match_count += filter->matches[i];
    }
    return (znear_filter){TEXT(filter->expression), filter->parameters, filter->count};
}

/* ---- Comparing ---- */

static znear_status try_count(znear_index *index, znear_filter where) {
    return znear_total(znear_live(index), &(znear_range){.where = where}, ZNEAR_COUNT, (znear_text){0}, &results);
}

static size_t count_of(znear_index *index, znear_filter where) {
    assert_ok(try_count(index, where));
    return results.counts[0];
}

static void check_listing(model *model, const drawn_filter *filter, znear_filter where) {
    bool listed[POINTS] = {0};
    znear_stream *stream;
    assert_ok(
        znear_stream_range(znear_live(model->index), &(znear_range){.where = where, .select.points = true}, &stream));
    do {
        assert_ok(znear_stream_next(stream, 500, &results));
        for (size_t row = 0; row < results.count; row++) {
            size_t position = (size_t)results.points[2 * row];
            expect(!listed[position], "%s lists point %zu twice", filter->expression, position);
            listed[position] = true;
        }
    } while (!results.end);
    znear_stream_free(stream);
    for (size_t i = 0; i < POINTS; i++)
        expect(listed[i] == filter->matches[i], "%s is wrong about point %zu", filter->expression, i);
}

/* The search starts a quarter to the right of a point, so no two are equally far. */
static void check_nearest(model *model, const drawn_filter *filter, znear_filter where) {
    long start = (long)random_below(&model->random, POINTS);
    znear_query query = {1 + random_below(&model->random, 30), .where = where, .select.points = true, .recall = 1};
    assert_ok(znear_nearest(znear_live(model->index), &query, POINT((double)start + 0.25, 0), 1, &results));
    size_t row = 0;
    for (long step = 0; step < 2 * POINTS && row < query.k; step++) {
        long position = step % 2 == 1 ? start + (step + 1) / 2 : start - step / 2;
        if (position < 0 || position >= POINTS || !filter->matches[position]) continue;
        expect(row < results.count && results.points[2 * row] == (double)position, "%s misses point %ld",
               filter->expression, position);
        row++;
    }
    assert_int_equal(results.count, row);
}

static void check_reads(model *model, drawn_filter *filter) {
    znear_filter where = draw_filter(model, filter);
    size_t count = count_of(model->index, where);
    expect(count == filter->match_count, "%s counts %zu, not %zu", filter->expression, count, filter->match_count);
    check_listing(model, filter, where);
    check_nearest(model, filter, where);
}

/* Deletes the matches among a run of points: by their ids with a condition, or by a box and a filter. */
static void check_delete(model *model, drawn_filter *filter, bool by_id) {
    enum { RUN = 300 };

    size_t first = random_below(&model->random, POINTS - RUN);
    uint64_t numbers[RUN];
    znear_text texts[RUN];
    for (size_t row = 0; row < RUN; row++) {
        numbers[row] = model->points[first + row][ID].unsigned_integer;
        texts[row] = model->points[first + row][ID].text;
    }
    znear_ids ids = model->text_ids ? (znear_ids){.texts = texts} : (znear_ids){.numbers = numbers};
    znear_regions box = {ZNEAR_BOX, 1, .lows = POINT((double)first, -1), .highs = POINT((double)(first + RUN - 1), 1)};
    znear_change change =
        by_id ? (znear_change){ZNEAR_DELETE, RUN, ids} : (znear_change){ZNEAR_DELETE_WHERE, .regions = box};
    change.where = draw_filter(model, filter);
    uint8_t fates[RUN];
    znear_outcome outcome = {fates};
    assert_ok(znear_write(model->index, &(znear_batch){&change, 1}, &outcome));
    size_t applied = 0;
    for (size_t row = 0; row < RUN; row++) {
        bool matches = filter->matches[first + row];
        expect(!by_id || (fates[row] == ZNEAR_APPLIED) == matches, "%s is wrong about row %zu", filter->expression,
               row);
        model->deleted[first + row] |= matches;
        applied += matches;
    }
    assert_int_equal(outcome.applied, applied);
}

static void put_deleted_again(model *model) {
    for (size_t i = 0; i < POINTS; i++) {
        if (!model->deleted[i]) continue;
        draw_point(model, i);
        put_point(model, i);
    }
}

static void check_kind(const char *kind, uint64_t seed, size_t trials) {
    static drawn_filter filter;
    model *model = model_new(seed, kind, seed % 2 == 1, seed / 2 % 2 == 1);
    for (size_t trial = 0; trial < trials; trial++) {
        set_context("%s, seed %" PRIu64 ", trial %zu", kind, seed, trial);
        check_reads(model, &filter);
        if (trial % 4 == 3) check_delete(model, &filter, one_in(&model->random, 2));
        if (trial % 16 == 15) put_deleted_again(model);
    }
    model_free(model);
}

/* Four seeds in a row cover both types of id, each with and without indexed fields. */
CASE(lists_select_what_a_scan_selects) {
    for (uint64_t seed = 0; seed < setting("ZNEAR_SEEDS", 4); seed++) check_kind("morton", seed, 200);
}

CASE(every_kind_takes_lists) {
    for (size_t kind = 0; znear_kind_name(kind) != NULL; kind++)
        for (uint64_t seed = 0; seed < 2; seed++) check_kind(znear_kind_name(kind), 100 + 4 * kind + seed, 20);
}

/* ---- Particular cases ---- */

static const uint64_t few_ids[] = {0, 1, TOP_BIT - 1, TOP_BIT, UINT64_MAX};

/* Five points with few_ids. The last has no fields. */
static znear_index *few_points(void) {
    const uint8_t absent[] = {0, 0, 0, 0, 1};
    const znear_text labels[] = {TEXT(""), TEXT("a"), TEXT("b"), TEXT("a longer label"), TEXT("")};
    znear_column columns[] = {{TEXT("whole"), ZNEAR_INT, .ints = (int64_t[]){-1, 1, 2, INT64_MAX, 0}, .absent = absent},
                              {TEXT("real"), ZNEAR_DOUBLE, .doubles = POINT(-0.0, 0.5, 2, 0x1p63, 0), .absent = absent},
                              {TEXT("label"), ZNEAR_TEXT, .texts = labels, .absent = absent}};
    znear_index *index = new_index((znear_config){1});
    assert_ok(write_one(index, (znear_change){ZNEAR_PUT, 5, {few_ids}, POINT(0, 1, 2, 3, 4), columns, 3}));
    return index;
}

CASE(unsigned_parameters_compare_exactly) {
    znear_index *index = few_points();
    for (size_t i = 0; i < COUNT_OF(few_ids); i++) {
        znear_value id = {ZNEAR_UINT, .unsigned_integer = few_ids[i]};
        assert_int_equal(count_of(index, BOUND("id = $1", id)), 1);
        assert_int_equal(count_of(index, BOUND("id < $1", id)), i);
        assert_int_equal(count_of(index, BOUND("id not in ($1)", id)), 4);
    }
    znear_value top = {ZNEAR_UINT, .unsigned_integer = TOP_BIT};
    znear_value most = {ZNEAR_UINT, .unsigned_integer = UINT64_MAX};
    assert_int_equal(count_of(index, BOUND("whole < $1", top)), 4);
    assert_int_equal(count_of(index, BOUND("whole = $1", most)), 0);
    assert_int_equal(count_of(index, BOUND("real = $1", top)), 1);
    assert_refused(try_count(index, BOUND("label = $1", top)), ZNEAR_EINVAL, "cannot be compared with a number");
    znear_index_free(index);
}

CASE(an_empty_list_of_any_type_suits_every_field) {
    znear_index *index = few_points();
    for (znear_type type = ZNEAR_NULL; type <= ZNEAR_UINT; type++) {
        znear_value empty = LIST_OF(type);
        assert_int_equal(count_of(index, BOUND("id in $1 or whole in $1 or real in $1 or label in $1", empty)), 0);
        assert_int_equal(count_of(index, BOUND("id not in $1", empty)), 5);
        assert_int_equal(count_of(index, BOUND("whole not in $1", empty)), 4);
        assert_int_equal(count_of(index, BOUND("not label in $1", empty)), 4);
    }
    znear_index_free(index);
}

CASE(a_stream_keeps_its_own_copy_of_a_list) {
    znear_index *index = few_points();
    uint64_t ids[] = {1, TOP_BIT};
    char bytes[] = "a longer label";
    znear_text label = TEXT(bytes);
    znear_query query = {.where = BOUND("id in $1 and label in $2", LIST_OF(ZNEAR_UINT, 2, .uints = ids),
                                        LIST_OF(ZNEAR_TEXT, 1, .texts = &label))};
    znear_stream *stream;
    assert_ok(znear_stream_nearest(znear_live(index), &query, POINT(0), &stream));
    memset(ids, 0, sizeof ids);
    memset(bytes, 0, sizeof bytes);
    memset(&label, 0, sizeof label);
    assert_ok(znear_stream_next(stream, 9, &results));
    assert_true(results.count == 1 && results.ids[0] == TOP_BIT);
    znear_stream_free(stream);
    znear_index_free(index);
}

CASE(a_wrong_list_is_refused_in_reads_and_in_writes) {
    znear_index *index = few_points();
    znear_value numbers = LIST_OF(ZNEAR_INT, 1, .ints = (int64_t[]){1});
    znear_value texts = LIST_OF(ZNEAR_TEXT, 1, .texts = (znear_text[]){TEXT("a")});

    const struct {
        znear_filter where;
        const char *words;
    } wrong[] = {
        {BOUND("id = $1", numbers), "this parameter is a list"},
        {BOUND("whole >= $1", numbers), "this parameter is a list"},
        {BOUND("id in ($1)", numbers), "this parameter is a list"},
        {BOUND("id in $1", {ZNEAR_INT, 1}), "this parameter is not a list"},
        {BOUND("id not in $1", {ZNEAR_NULL}), "this parameter is not a list"},
        {BOUND("id in $2", numbers), "no such parameter"},
        {BOUND("id in 1", numbers), "expected `(`"},
        {BOUND("real in $1", LIST_OF(ZNEAR_DOUBLE, 2, .doubles = POINT(1, NAN))), "NaN"},
        {BOUND("id not in $1", LIST_OF(ZNEAR_DOUBLE, 1, .doubles = POINT(NAN))), "NaN"},
        {BOUND("label in $1", numbers), "'label' is text, and cannot be compared with a number"},
        {BOUND("whole in $1", texts), "'whole' is a number, and cannot be compared with text"},
        {BOUND("id in $1", texts), "'id' is a number, and cannot be compared with text"},
        {BOUND("id in $1", {ZNEAR_LIST}), "list"},
        {BOUND("id in $1", LIST_OF(ZNEAR_UINT, 1, .ints = (int64_t[]){1})), "list"},
        {BOUND("id in $1", LIST_OF(ZNEAR_NULL, 1)), "list"},
        {BOUND("id in $1", LIST_OF(ZNEAR_LIST, 1)), "list"},
    };

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        set_context("filter %zu", i);
        znear_filter where = wrong[i].where;
        assert_refused(try_count(index, where), ZNEAR_EINVAL, wrong[i].words);
        assert_refused(write_one(index, (znear_change){ZNEAR_DELETE_WHERE, .where = where}), ZNEAR_EINVAL,
                       wrong[i].words);
        assert_refused(write_one(index, (znear_change){ZNEAR_DELETE, 5, {few_ids}, .where = where}), ZNEAR_EINVAL,
                       wrong[i].words);
    }
    assert_int_equal(info_of(index).stored, 5);
    znear_index_free(index);
}

CASE(no_field_or_column_has_a_type_meant_for_parameters) {
    znear_index *index = few_points();
    for (znear_type type = ZNEAR_UINT; type <= ZNEAR_LIST; type++) {
        znear_index *refused;
        znear_config config = {1, .fields = &(znear_field){TEXT("a"), type}, .field_count = 1};
        assert_int_equal(znear_index_new(&config, &refused), ZNEAR_EINVAL);
        znear_column column = {TEXT("a"), type, .ints = (int64_t[]){1}};
        assert_int_equal(write_one(index, (znear_change){ZNEAR_PUT, 1, {few_ids}, POINT(0), &column, 1}), ZNEAR_EINVAL);
    }
    znear_index_free(index);
}

CASE(a_million_values_fit_and_one_more_does_not) {
    enum { MOST = ZNEAR_MAX_LIST_VALUES, STORED = 20000, ID_BYTES = 16 };

    uint64_t *numbers = calloc(MOST + 1, sizeof *numbers);
    znear_text *texts = calloc(MOST + 1, sizeof *texts);
    char *bytes = calloc(MOST + 1, ID_BYTES);
    double *points = calloc(STORED, sizeof *points);
    assert_true(numbers != NULL && texts != NULL && bytes != NULL && points != NULL);
    for (size_t i = 0; i <= MOST; i++) {
        numbers[i] = i * UINT64_C(0x9e3779b97f4a7c15);
        snprintf(bytes + i * ID_BYTES, ID_BYTES, "courier-%zu", i);
        texts[i] = TEXT(bytes + i * ID_BYTES);
    }
    for (size_t i = 0; i < STORED; i++) points[i] = (double)i;
    for (int text_ids = 0; text_ids < 2; text_ids++) {
        znear_index *index = new_index((znear_config){1, .text_ids = text_ids});
        znear_ids ids = text_ids ? (znear_ids){.texts = texts} : (znear_ids){.numbers = numbers};
        assert_ok(write_one(index, (znear_change){ZNEAR_PUT, STORED, ids, points}));
        znear_type type = text_ids ? ZNEAR_TEXT : ZNEAR_UINT;
        znear_value all_but_first = LIST_OF(type, MOST, .uints = numbers + 1, .texts = texts + 1);
        znear_value first = LIST_OF(type, 1, .uints = numbers, .texts = texts);
        znear_value too_many = LIST_OF(type, MOST + 1, .uints = numbers, .texts = texts);
        assert_int_equal(count_of(index, BOUND("id in $1", all_but_first)), STORED - 1);
        assert_refused(try_count(index, BOUND("id in $1", too_many)), ZNEAR_ELIMIT, "1048576");
        assert_refused(try_count(index, BOUND("id in $1 or id in $2", first, all_but_first)), ZNEAR_ELIMIT, "1048576");
        assert_ok(write_one(index, (znear_change){ZNEAR_DELETE_WHERE, .where = BOUND("id not in $1", all_but_first)}));
        assert_int_equal(count_of(index, BOUND("id in $1", first)), 0);
        assert_int_equal(info_of(index).stored, STORED - 1);
        znear_index_free(index);
    }
    free(numbers);
    free(texts);
    free(bytes);
    free(points);
}

CASE(a_whole_list_is_one_test) {
    static char expression[16 * ZNEAR_MAX_FILTER_TESTS];
    znear_index *index = few_points();
    znear_value list = LIST_OF(ZNEAR_UINT, 3, .uints = few_ids);
    char *end = stpcpy(expression, "id in $1");
    for (int i = 1; i < ZNEAR_MAX_FILTER_TESTS; i++) end = stpcpy(end, " or id in $1");
    assert_int_equal(count_of(index, BOUND(expression, list)), 3);
    stpcpy(end, " or id in $1");
    assert_refused(try_count(index, BOUND(expression, list)), ZNEAR_ELIMIT, "tests");
    znear_index_free(index);
}

/* Whether a search with the second parameter accepts the token of a search with the first. */
static bool continues(znear_index *index, const char *expression, znear_value first, znear_value second) {
    char token[ZNEAR_MAX_TOKEN_BYTES];
    znear_query query = {1, .paged = true, .where = {TEXT(expression), &first, 1}};
    assert_ok(znear_nearest(znear_live(index), &query, POINT(0), 1, &results));
    assert_true(results.after.size > 0);
    query.after = (znear_text){memcpy(token, results.after.bytes, results.after.size), results.after.size};
    query.where.parameters = &second;
    if (znear_nearest(znear_live(index), &query, POINT(0), 1, &results) == ZNEAR_OK) return true;
    assert_contains(znear_error(), "token");
    return false;
}

CASE(a_token_covers_the_members_of_a_list_but_not_their_order) {
    znear_index *index = few_points();
    const int64_t ints[] = {8, 9, 8, 7};
    const uint64_t uints[] = {8, 9, 8, 7};
    const double doubles[] = {8, 9, 8, 7};
    const znear_text texts[] = {TEXT("xy"), TEXT("z"), TEXT("xy"), TEXT("x")};
    for (znear_type type = ZNEAR_INT; type <= ZNEAR_UINT; type++) {
        const char *expression = type == ZNEAR_TEXT ? "label not in $1" : "whole not in $1";
        znear_value list = LIST_OF(type, 2, ints, uints, doubles, texts);
        assert_true(continues(index, expression, list, list));
        assert_true(continues(index, expression, list, LIST_OF(type, 2, ints + 1, uints + 1, doubles + 1, texts + 1)));
        assert_false(continues(index, expression, list, LIST_OF(type, 2, ints + 2, uints + 2, doubles + 2, texts + 2)));
        assert_false(continues(index, expression, list, LIST_OF(type, 1, ints, uints, doubles, texts)));
    }
    znear_value top = {ZNEAR_UINT, .unsigned_integer = TOP_BIT};
    assert_true(continues(index, "id != $1", top, top));
    assert_false(continues(index, "id != $1", top, (znear_value){ZNEAR_UINT, .unsigned_integer = UINT64_MAX}));
    znear_index_free(index);
}

static int release_results(void **state) {
    (void)state;
    znear_results_release(&results);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_select_what_a_scan_selects),
        cmocka_unit_test(every_kind_takes_lists),
        cmocka_unit_test(unsigned_parameters_compare_exactly),
        cmocka_unit_test(an_empty_list_of_any_type_suits_every_field),
        cmocka_unit_test(a_stream_keeps_its_own_copy_of_a_list),
        cmocka_unit_test(a_wrong_list_is_refused_in_reads_and_in_writes),
        cmocka_unit_test(no_field_or_column_has_a_type_meant_for_parameters),
        cmocka_unit_test(a_million_values_fit_and_one_more_does_not),
        cmocka_unit_test(a_whole_list_is_one_test),
        cmocka_unit_test(a_token_covers_the_members_of_a_list_but_not_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, release_results);
}
