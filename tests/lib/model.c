#include "lib/model.h"

#include <inttypes.h>

const char *const field_names[FIELD_COUNT] = {"seats", "load", "tag"};

enum { MAX_POINTS = 1 << 16 };

model model_copy(const model *original) {
    model copy = *original;
    copy.points = memcpy(malloc(copy.size * sizeof *copy.points), original->points, copy.size * sizeof *copy.points);
    return copy;
}

/* The low bits say which point; the high ones make some ids too large for a double or a signed integer. */
uint64_t model_number(size_t which) {
    return (uint64_t)(which % 7) * UINT64_C(0x2400000000000000) + which;
}

znear_text model_text_id(size_t which) {
    static char ids[MAX_POINTS][40];
    if (ids[which][0] == '\0')
        sprintf(ids[which], "%zu%s", which, which % 3 == 0 ? "" : which % 3 == 1 ? "-é" : "-is-a-longer-id");
    return TEXT(ids[which]);
}

int model_compare_ids(const model *model, size_t a, size_t b) {
    if (model->text_ids) return strcmp(model_text_id(a).bytes, model_text_id(b).bytes);
    return (model_number(a) > model_number(b)) - (model_number(a) < model_number(b));
}

size_t model_row_id(const model *model, const znear_results *results, size_t row) {
    char text[64] = "";
    if (model->text_ids)
        snprintf(text, sizeof text, "%.*s", (int)results->text_ids[row].size, results->text_ids[row].bytes);
    size_t which = model->text_ids ? strtoul(text, NULL, 10) : results->ids[row] % MAX_POINTS;
    expect(which < model->size && (model->text_ids ? strcmp(text, model_text_id(which).bytes) == 0
                                                   : results->ids[row] == model_number(which)),
           "row %zu has an id that was never stored", row);
    return which;
}

size_t model_row(const model *model, const znear_results *results, size_t row) {
    size_t which = model_row_id(model, results, row);
    expect(model_is_live(model, which), "point %zu is not live", which);
    return which;
}

znear_value random_field_value(randomness *random, int field) {
    static const char *const tags[] = {"",
                                       "free",
                                       "busy",
                                       "it's",
                                       "seven77",
                                       "eight888",
                                       "a tag well past the short limit",
                                       "a tag well past the short limit!",
                                       "ünï"};
    static const double loads[] = {-0.0, 0, 0.5, 2, -1e300, 1e-310};
    bool rare = one_in(random, 20);
    if (field == FIELD_TAG)
        return (znear_value){
            ZNEAR_TEXT, .text = TEXT(tags[rare ? random_below(random, COUNT_OF(tags)) : 1 + random_below(random, 2)])};
    if (field == FIELD_LOAD)
        return (znear_value){ZNEAR_DOUBLE, .real = rare ? loads[random_below(random, COUNT_OF(loads))]
                                                        : (double)random_below(random, 400) / 4};
    return (znear_value){ZNEAR_INT, .integer = rare ? (INT64_C(1) << 53) + (int64_t)random_below(random, 3)
                                                    : (int64_t)random_below(random, 200) - 20};
}

int compare_values(const znear_value *a, const znear_value *b) {
    if (a->type == ZNEAR_TEXT && b->type == ZNEAR_TEXT) return strcmp(a->text.bytes, b->text.bytes);
    long double x = a->type == ZNEAR_INT ? (long double)a->integer : a->real,
                y = b->type == ZNEAR_INT ? (long double)b->integer : b->real;
    return (x > y) - (x < y);
}

/* ---- Filters. Truths are ordered so that AND is the minimum, OR the maximum, and NOT the reflection. ---- */

enum { IS_FALSE, IS_UNKNOWN, IS_TRUE };

typedef struct drafting {
    model_filter *filter;
    const model *model, *source; /* the one that is judged, and the one that values are taken from */
    randomness *random;
} drafting;

#define ADD(draft, ...) sprintf((draft)->filter->text + strlen((draft)->filter->text), __VA_ARGS__)

static void add_value(drafting *draft, const znear_value *value) {
    if (value->type == ZNEAR_NULL || one_in(draft->random, 2)) {
        draft->filter->parameters[draft->filter->parameter_count++] = *value;
        ADD(draft, "$%zu", draft->filter->parameter_count);
    } else if (value->type == ZNEAR_TEXT) {
        ADD(draft, "'");
        for (const char *at = value->text.bytes; *at != '\0'; at++) ADD(draft, *at == '\'' ? "%c'" : "%c", *at);
        ADD(draft, "'");
    } else {
        value->type == ZNEAR_INT ? ADD(draft, "%" PRId64, value->integer) : ADD(draft, "%.17e", value->real);
    }
}

/* Writes a value, and folds "field OPERATOR value" into `truths` by OR. `accepts` is by less, equal, greater. */
static void add_comparison(drafting *draft, int field, const char *accepts, uint8_t *truths) {
    const model *model = draft->model;
    size_t other = random_below(draft->random, model->size);
    znear_value value = {ZNEAR_NULL};
    if (field == FIELD_COUNT && model->text_ids)
        add_value(draft, &(znear_value){ZNEAR_TEXT, .text = model_text_id(other)});
    else if (field == FIELD_COUNT)
        ADD(draft, "%" PRIu64, model_number(other));
    else {
        int like = field != FIELD_TAG && one_in(draft->random, 4) ? 1 - field : field; /* An int against a double. */
        if (!one_in(draft->random, 30)) value = random_field_value(draft->random, like);
        const znear_value *held = &draft->source->points[other].fields[like];
        if (other % 2 == 0 && value.type != ZNEAR_NULL && held->type != ZNEAR_NULL) value = *held;
        add_value(draft, &value);
    }
    for (size_t i = 0; i < model->size; i++) {
        const znear_value *stored = field < FIELD_COUNT ? &model->points[i].fields[field] : NULL;
        uint8_t truth = IS_UNKNOWN;
        if (stored == NULL || (stored->type != ZNEAR_NULL && value.type != ZNEAR_NULL)) {
            int order = stored == NULL ? model_compare_ids(model, i, other) : compare_values(stored, &value);
            truth = accepts[1 + (order > 0) - (order < 0)] == 'y' ? IS_TRUE : IS_FALSE;
        }
        if (truth > truths[i]) truths[i] = truth;
    }
}

static void negate(const drafting *draft, uint8_t *truths) {
    for (size_t i = 0; i < draft->model->size; i++) truths[i] = IS_TRUE - truths[i];
}

static void add_test(drafting *draft, uint8_t *truths) {
    static const char *const operators[][2] = {{"=", "-y-"}, {"=", "-y-"},  {"!=", "y-y"}, {"<>", "y-y"},
                                               {"<", "y--"}, {"<=", "yy-"}, {">", "--y"},  {">=", "-yy"}};
    int field = draft->model->has_fields && !one_in(draft->random, 8) ? (int)random_below(draft->random, FIELD_COUNT)
                                                                      : FIELD_COUNT;
    ADD(draft, one_in(draft->random, 5) ? "\"%s\" " : "%s ", field == FIELD_COUNT ? "id" : field_names[field]);
    size_t form = random_below(draft->random, COUNT_OF(operators) + 3);
    bool negated = form >= COUNT_OF(operators) && one_in(draft->random, 3);
    if (form < COUNT_OF(operators)) {
        ADD(draft, "%s", operators[form][0]);
        add_comparison(draft, field, operators[form][1], truths);
    } else if (form == COUNT_OF(operators)) {
        ADD(draft, negated ? "is not null" : "IS NULL");
        for (size_t i = 0; field < FIELD_COUNT && i < draft->model->size; i++)
            truths[i] = draft->model->points[i].fields[field].type == ZNEAR_NULL ? IS_TRUE : IS_FALSE;
    } else {
        ADD(draft, negated ? "not in (" : "in (");
        for (size_t left = 1 + random_below(draft->random, 3); left > 0; left--) {
            add_comparison(draft, field, "-y-", truths);
            ADD(draft, left > 1 ? ", " : ")");
        }
    }
    if (negated) negate(draft, truths);
}

static uint8_t *add_expression(drafting *draft, int depth) {
    size_t form = depth == 0 ? 0 : random_below(draft->random, 5);
    if (form < 2) {
        uint8_t *truths = calloc(draft->model->size, 1);
        add_test(draft, truths);
        return truths;
    }
    ADD(draft, form == 2 ? "not (" : "(");
    uint8_t *truths = add_expression(draft, depth - 1);
    if (form == 2) {
        negate(draft, truths);
    } else {
        ADD(draft, form == 3 ? " and " : " OR ");
        uint8_t *right = add_expression(draft, depth - 1);
        for (size_t i = 0; i < draft->model->size; i++)
            if (form == 3 ? right[i] < truths[i] : right[i] > truths[i]) truths[i] = right[i];
        free(right);
    }
    ADD(draft, ")");
    return truths;
}

void model_filter_redraw(model_filter *filter, const model *source, const model *model, randomness *random,
                         bool empty) {
    *filter = (model_filter){.passes = calloc(model->size, sizeof(bool))};
    uint8_t *truths = empty ? NULL : add_expression(&(drafting){filter, model, source, random}, 3);
    for (size_t i = 0; i < model->size; i++)
        filter->passes[i] = model_is_live(model, i) && (truths == NULL || truths[i] == IS_TRUE);
    free(truths);
}

static bool column_holds(const znear_column *column, size_t row, const znear_value *value) {
    if (column->absent != NULL && column->absent[row]) return value->type == ZNEAR_NULL;
    if (column->type != value->type) return false;
    if (value->type == ZNEAR_INT) return column->ints[row] == value->integer;
    if (value->type == ZNEAR_DOUBLE)
        return column->doubles[row] == value->real && signbit(column->doubles[row]) == signbit(value->real);
    return column->texts[row].size == value->text.size &&
           memcmp(column->texts[row].bytes, value->text.bytes, value->text.size) == 0;
}

/* An alter changes their order. */
static const znear_column *column_named(const znear_results *results, const char *name) {
    for (const znear_column *each = results->columns; each != results->columns + results->column_count; each++)
        if (each->name.size == strlen(name) && memcmp(each->name.bytes, name, each->name.size) == 0) return each;
    fail_at(__FILE__, __LINE__, "there is no column %s", name);
}

void model_check_details(const model *model, const znear_results *results, size_t row) {
    size_t which = model_row(model, results, row), dimension = (size_t)model->space.dimension;
    const model_point *point = &model->points[which];
    expect(memcmp(results->points + row * dimension, point->at, dimension * sizeof(double)) == 0, "point %zu has moved",
           which);
    expect(results->expires_at[row] == point->expires_at, "point %zu has another expiry", which);
    assert_int_equal(results->column_count, model->has_fields ? FIELD_COUNT + model->has_extra_field : 0);
    for (size_t field = 0; model->has_fields && field < FIELD_COUNT; field++)
        expect(column_holds(column_named(results, field_names[field]), row, &point->fields[field]),
               "point %zu has another %s", which, field_names[field]);
}
