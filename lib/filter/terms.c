#include "filter/terms.h"

#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "operands must hold 64-bit integers exactly");

enum { COMPARES_UNEQUAL = COMPARES_LESS | COMPARES_GREATER };

void filter_destroy(filter *filter) {
    for (int i = 0; i < filter->count; i++) {
        const term *each = filter_terms(filter) + i;
        if (each->kind == TERM_TEXT) znear_free((char *)each->text.bytes);
        if (each->kind == TERM_IN) znear_free(each->set);
    }
    znear_free(filter->terms.data);
}

size_t filter_bytes(const filter *filter) {
    size_t bytes = filter->terms.capacity;
    for (int i = 0; i < filter->count; i++) {
        const term *each = filter_terms(filter) + i;
        bytes += each->kind == TERM_IN ? each->set->bytes : each->text.size;
    }
    return bytes;
}

znear_status terms_push(filter *filter, const term *added) {
    TRY(buffer_reserve(&filter->terms, MAX(filter->count + 1, 6), sizeof *added));
    ((term *)filter->terms.data)[filter->count++] = *added;
    return ZNEAR_OK;
}

static bool is_interval(const term *test, int column) {
    return test->kind == TERM_BETWEEN && !test->negated && test->column == column;
}

/* `a > 1 and a < 5` becomes one interval, which postings can count. */
znear_status terms_push_and(filter *filter) {
    term *right = (term *)filter->terms.data + filter->count - 1, *left = right - 1 - (right[-1].kind == TERM_AND);
    if (!is_interval(right, left->column) || !is_interval(left, right->column))
        return terms_push(filter, &(term){.kind = TERM_AND});
    left->low = MAX(left->low, right->low);
    left->high = MIN(left->high, right->high);
    if (right->accepted == COMPARES_EQUAL) left->accepted = COMPARES_EQUAL;
    filter->count--;
    return ZNEAR_OK;
}

znear_status terms_push_or(filter *filter) {
    filter->has_or = true;
    return terms_push(filter, &(term){.kind = TERM_OR});
}

/* No value is in the interval. Negated, every value that is present passes. */
static znear_status push_empty(filter *filter, int column, znear_type type, bool negated) {
    return terms_push(filter, &(term){TERM_BETWEEN, column, type, negated, .low = INT64_MAX, .high = INT64_MIN});
}

/* ---- Numbers ---- */

/* The cells equal to a number are [first, last]. When there are none, they would lie between last and first. */
typedef struct cell_span {
    __int128 first, last;
} cell_span;

static cell_span integer_span(long double number) {
    double rounded = (double)number;
    if (fabs(rounded) < 0x1p52 && (long double)(int64_t)rounded == number) /* The usual case needs no slow steps. */
        return (cell_span){(int64_t)rounded, (int64_t)rounded};
    number = MAX(number, -0x1p65L);
    number = MIN(number, 0x1p65L);
    __int128 whole = fabsl(number) < 0x1p63L ? (int64_t)number : (__int128)number;
    return (cell_span){whole + ((long double)whole < number), whole - ((long double)whole > number)};
}

static cell_span double_span(long double number) {
    if (number == 0) return (cell_span){cell_of_double(-0.0), cell_of_double(0.0)};
    double nearest = (double)number;
    __int128 at = cell_of_double(nearest);
    return (cell_span){at + (nearest < number), at - (nearest > number)};
}

static cell_span span_of(int column, znear_type type, long double number) {
    cell_span equal = type == ZNEAR_DOUBLE ? double_span(number) : integer_span(number);
    return column == ID_COLUMN ? (cell_span){equal.first + INT64_MIN, equal.last + INT64_MIN} : equal;
}

static znear_status push_number(filter *filter, int column, znear_type type, int accepted, long double number) {
    cell_span equal = span_of(column, type, number);
    bool negated = accepted == COMPARES_UNEQUAL;
    if (negated) accepted = COMPARES_EQUAL;
    __int128 low = accepted & COMPARES_LESS ? INT64_MIN : accepted & COMPARES_EQUAL ? equal.first : equal.last + 1;
    __int128 high = accepted & COMPARES_GREATER ? INT64_MAX : accepted & COMPARES_EQUAL ? equal.last : equal.first - 1;
    low = MAX(low, INT64_MIN);
    high = MIN(high, INT64_MAX);
    if (low > high) return push_empty(filter, column, type, negated);
    return terms_push(filter, &(term){TERM_BETWEEN, column, type, negated, (uint8_t)accepted, (cell)low, (cell)high});
}

/* ---- Text ---- */

static const dictionary *dictionary_of(const filter_scope *scope, int column) {
    return column == ID_COLUMN ? NULL : scope->dictionaries[column];
}

static znear_status push_text(filter *filter, int column, const dictionary *dictionary, bool texts_may_come,
                              int accepted, znear_text text) {
    cell fingerprint = dictionary_lookup(dictionary, text).fingerprint;
    term test = {TERM_BETWEEN, column, ZNEAR_TEXT, .low = fingerprint, .high = fingerprint, .dictionary = dictionary};
    test.accepted = (uint8_t)accepted;
    bool fingerprint_is_all = cell_is_coded(fingerprint) || (!cell_is_long(fingerprint) && !texts_may_come);
    if (fingerprint_is_all && (accepted == COMPARES_UNEQUAL || accepted == COMPARES_EQUAL)) {
        test.negated = accepted == COMPARES_UNEQUAL;
        return terms_push(filter, &test);
    }
    char *copy = znear_malloc(text.size + 1);
    if (copy == NULL) return FAIL_MEMORY();
    if (text.size > 0) memcpy(copy, text.bytes, text.size);
    test.kind = TERM_TEXT;
    test.text = (znear_text){copy, text.size};
    znear_status status = terms_push(filter, &test);
    if (status != ZNEAR_OK) znear_free(copy);
    return status;
}

znear_status terms_push_comparison(filter *filter, const filter_scope *scope, int column, int accepted,
                                   const operand *value) {
    znear_type type = column_type(scope, column);
    if (value->kind == OPERAND_NULL) return push_empty(filter, column, type, false);
    if (value->kind == OPERAND_NUMBER) return push_number(filter, column, type, accepted, value->number);
    return push_text(filter, column, dictionary_of(scope, column), scope->texts_may_come, accepted, value->text);
}

/* ---- Lists ---- */

static operand member_of(const znear_list *list, size_t i) {
    if (list->type == ZNEAR_TEXT) return (operand){OPERAND_TEXT, .text = list->texts[i]};
    return (operand){OPERAND_NUMBER, list->type == ZNEAR_INT    ? (long double)list->ints[i]
                                     : list->type == ZNEAR_UINT ? (long double)list->uints[i]
                                                                : (long double)list->doubles[i]};
}

/* Summaries and postings can then judge each value. */
static znear_status expand_list(filter *filter, const filter_scope *scope, int column, bool negated,
                                const znear_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        operand value = member_of(list, i);
        TRY(terms_push_comparison(filter, scope, column, negated ? COMPARES_UNEQUAL : COMPARES_EQUAL, &value));
        if (i > 0) TRY(negated ? terms_push_and(filter) : terms_push_or(filter));
    }
    return ZNEAR_OK;
}

static znear_status make_number_set(term *test, const znear_list *list) {
    TRY(value_set_new(list->count + 1, 0, &test->set)); /* Zero is two cells of a double field. */
    for (size_t i = 0; i < list->count; i++) {
        cell_span equal = span_of(test->column, test->type, member_of(list, i).number);
        if (MAX(equal.first, INT64_MIN) > MIN(equal.last, INT64_MAX))
            test->accepted = 0; /* Only a double could equal it. */
        for (__int128 at = MAX(equal.first, INT64_MIN); at <= MIN(equal.last, INT64_MAX); at++) {
            value_set_add_number(test->set, (cell)at);
            test->low = MIN(test->low, (cell)at);
            test->high = MAX(test->high, (cell)at);
        }
    }
    return ZNEAR_OK;
}

static znear_status make_text_set(term *test, const znear_list *list) {
    size_t bytes = 1;
    for (size_t i = 0; i < list->count; i++)
        bytes += list->texts[i].size <= ZNEAR_MAX_TEXT_BYTES ? list->texts[i].size : 0;
    TRY(value_set_new(list->count, bytes, &test->set));
    for (size_t i = 0; i < list->count; i++)
        if (list->texts[i].size <= ZNEAR_MAX_TEXT_BYTES) value_set_add_text(test->set, list->texts[i]);
    return ZNEAR_OK;
}

znear_status terms_push_list(filter *filter, const filter_scope *scope, int column, bool negated,
                             const znear_list *list) {
    enum { SHORT_LIST = 16 };

    znear_type type = column_type(scope, column);
    if (list->count == 0) return push_empty(filter, column, type, negated);
    if (list->count <= SHORT_LIST && column != ID_COLUMN && filter->count + 2 * list->count <= MOST_EXPANDED_TERMS)
        return expand_list(filter, scope, column, negated, list);
    term test = {TERM_IN, column, type, negated, COMPARES_EQUAL, .low = INT64_MAX, .high = INT64_MIN};
    test.dictionary = type == ZNEAR_TEXT ? dictionary_of(scope, column) : NULL;
    TRY((type == ZNEAR_TEXT ? make_text_set : make_number_set)(&test, list));
    znear_status status = terms_push(filter, &test);
    if (status != ZNEAR_OK) znear_free(test.set);
    return status;
}

/* ---- Narrowing ---- */

static znear_status require(filter *filter, const term *test) {
    bool narrows = filter->count > 0;
    TRY(terms_push(filter, test));
    return narrows ? terms_push_and(filter) : ZNEAR_OK;
}

znear_status filter_require_unexpired(filter *filter, int64_t now) {
    return require(filter, &(term){TERM_LIVE, EXPIRY_COLUMN, ZNEAR_INT, .low = now});
}

znear_status filter_require_expiry(filter *filter, int64_t earliest, int64_t latest) {
    return require(filter, &(term){TERM_BETWEEN, EXPIRY_COLUMN, ZNEAR_INT, .low = earliest, .high = latest});
}

znear_status filter_exclude_id(filter *filter, znear_ids id) {
    TRY(ids_check(filter->schema, id, 1, 0));
    bool narrows = filter->count > 0;
    TRY(filter->schema->text_ids ? push_text(filter, ID_COLUMN, NULL, false, COMPARES_UNEQUAL, id.texts[0])
                                 : push_number(filter, ID_COLUMN, ZNEAR_INT, COMPARES_UNEQUAL, id.numbers[0]));
    return narrows ? terms_push_and(filter) : ZNEAR_OK;
}
