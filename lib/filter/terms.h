/* Building a filter term by term. */
#pragma once

#include "filter/filter.h"

/* A value to compare with. A long double holds every int64, uint64 and double exactly. */
typedef struct operand {
    enum { OPERAND_NULL, OPERAND_NUMBER, OPERAND_TEXT } kind;

    long double number;
    znear_text text;
} operand;

znear_status terms_push(filter *filter, term term);

znear_status terms_push_and(filter *filter);

/* Pushes "the column compares with `value` in one of the `accepted` ways". The types must agree. */
znear_status terms_push_comparison(filter *filter, int column, int accepted, const operand *value);

INLINE bool column_is_text(const schema *schema, int column) {
    return column == ID_COLUMN ? schema->text_ids : schema_type(schema, column) == ZNEAR_TEXT;
}
