/* Building a filter term by term. */
#pragma once

#include "filter/filter.h"

/* A value to compare with. A long double holds every int64, uint64 and double exactly. */
typedef struct operand {
    enum { OPERAND_NULL, OPERAND_NUMBER, OPERAND_TEXT } kind;

    long double number;
    znear_text text;
} operand;

#define FAIL_FILTER_BYTES()                                                                                            \
    FAIL(ZNEAR_ELIMIT, "a filter has at most %d bytes, text parameters included", ZNEAR_MAX_FILTER_BYTES)

/* A short list becomes a test for each value, as long as the filter has no more terms than this. */
enum { MOST_EXPANDED_TERMS = ZNEAR_MAX_FILTER_TESTS };

znear_status terms_push(filter *filter, const term *added);
znear_status terms_push_and(filter *filter);
znear_status terms_push_or(filter *filter);

/* Pushes "the column compares with `value` in one of the `accepted` ways". The types must agree. */
znear_status terms_push_comparison(filter *filter, const filter_scope *scope, int column, int accepted,
                                   const operand *value);

/* Pushes "the column is in the list". The types must agree, and the list has no NaN. */
znear_status terms_push_list(filter *filter, const filter_scope *scope, int column, bool negated,
                             const znear_list *list);

INLINE znear_type column_type(const filter_scope *scope, int column) {
    if (column == ID_COLUMN) return scope->schema->text_ids ? ZNEAR_TEXT : ZNEAR_INT;
    return field_type(scope->fields, column);
}
