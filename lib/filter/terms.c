#include "filter/terms.h"

#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "operands must hold 64-bit integers exactly");

void filter_destroy(filter *filter) {
    for (int i = 0; i < filter->count; i++)
        if (filter_terms(filter)[i].kind == TERM_TEXT) free((char *)filter_terms(filter)[i].text.bytes);
    free(filter->terms.data);
}

znear_status terms_push(filter *filter, term added) {
    TRY(buffer_reserve(&filter->terms, MAX(filter->count + 1, 8), sizeof added));
    ((term *)filter->terms.data)[filter->count++] = added;
    return ZNEAR_OK;
}

static bool is_interval(const term *test, int column) {
    return test->kind == TERM_BETWEEN && !test->negated && test->column == column;
}

/* `a > 1 and a < 5` becomes one interval, which postings can count. */
znear_status terms_push_and(filter *filter) {
    term *right = (term *)filter->terms.data + filter->count - 1, *left = right - 1 - (right[-1].kind == TERM_AND);
    if (!is_interval(right, left->column) || !is_interval(left, right->column))
        return terms_push(filter, (term){.kind = TERM_AND});
    left->low = MAX(left->low, right->low);
    left->high = MIN(left->high, right->high);
    filter->count--;
    return ZNEAR_OK;
}

static znear_status push_never(filter *filter, int column) {
    return terms_push(filter, (term){.kind = TERM_BETWEEN, .column = column, .low = INT64_MAX, .high = INT64_MIN});
}

/* The cells equal to a number are [first, last]. When there are none, they would lie between last and first. */
typedef struct cell_span {
    __int128 first, last;
} cell_span;

static cell_span integer_span(long double number) {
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

static znear_status push_number(filter *filter, int column, int accepted, long double number) {
    bool real = column != ID_COLUMN && schema_type(filter->schema, column) == ZNEAR_DOUBLE;
    cell_span equal = real ? double_span(number) : integer_span(number);
    if (column == ID_COLUMN) equal.first += INT64_MIN, equal.last += INT64_MIN; /* Ids are tested as signed. */
    bool negated = accepted == (COMPARES_LESS | COMPARES_GREATER);
    if (negated) accepted = COMPARES_EQUAL;
    __int128 low = accepted & COMPARES_LESS ? INT64_MIN : accepted & COMPARES_EQUAL ? equal.first : equal.last + 1;
    __int128 high = accepted & COMPARES_GREATER ? INT64_MAX : accepted & COMPARES_EQUAL ? equal.last : equal.first - 1;
    low = MAX(low, INT64_MIN), high = MIN(high, INT64_MAX);
    if (low > high) low = INT64_MAX, high = INT64_MIN;
    return terms_push(
        filter,
        (term){.kind = TERM_BETWEEN, .column = column, .negated = negated, .low = (cell)low, .high = (cell)high});
}

static znear_status push_text(filter *filter, int column, int accepted, znear_text text) {
    cell mark = text_seek(text).mark;
    term test = {.kind = TERM_BETWEEN, .column = column, .low = mark, .high = mark};
    bool unequal = accepted == (COMPARES_LESS | COMPARES_GREATER);
    if (!cell_is_long(mark) && (unequal || accepted == COMPARES_EQUAL)) {
        test.negated = unequal;
        return terms_push(filter, test);
    }
    char *copy = malloc(text.size + 1);
    if (copy == NULL) return FAIL_MEMORY();
    if (text.size > 0) memcpy(copy, text.bytes, text.size);
    test.kind = TERM_TEXT;
    test.accepted = (uint8_t)accepted;
    test.text = (znear_text){copy, text.size};
    znear_status status = terms_push(filter, test);
    if (status != ZNEAR_OK) free(copy);
    return status;
}

znear_status terms_push_comparison(filter *filter, int column, int accepted, const operand *value) {
    switch (value->kind) {
    case OPERAND_NUMBER: return push_number(filter, column, accepted, value->number);
    case OPERAND_TEXT: return push_text(filter, column, accepted, value->text);
    default: return push_never(filter, column);
    }
}

znear_status filter_require_unexpired(filter *filter, int64_t now) {
    bool narrows = filter->count > 0;
    int column = schema_expiry_column(filter->schema);
    TRY(terms_push(filter, (term){.kind = TERM_ABSENT, .column = column}));
    TRY(push_number(filter, column, COMPARES_GREATER, now));
    TRY(terms_push(filter, (term){.kind = TERM_OR}));
    return narrows ? terms_push_and(filter) : ZNEAR_OK;
}

znear_status filter_require_expired(filter *filter, int64_t now) {
    bool narrows = filter->count > 0;
    TRY(push_number(filter, schema_expiry_column(filter->schema), COMPARES_LESS | COMPARES_EQUAL, now));
    return narrows ? terms_push_and(filter) : ZNEAR_OK;
}

znear_status filter_exclude_id(filter *filter, znear_ids id) {
    TRY(ids_check(filter->schema, id, 1, 0));
    bool narrows = filter->count > 0;
    int unequal = COMPARES_LESS | COMPARES_GREATER;
    TRY(filter->schema->text_ids ? push_text(filter, ID_COLUMN, unequal, id.texts[0])
                                 : push_number(filter, ID_COLUMN, unequal, id.numbers[0]));
    return narrows ? terms_push_and(filter) : ZNEAR_OK;
}
