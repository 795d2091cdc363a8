/* The conditions of a batch's changes, one after another. Those with the same expression share its parsing. */
#pragma once

#include "filter/expression.h"

/* Starts as {scope}. */
typedef struct conditions {
    filter_scope scope;
    expression parsed;
    filter filter; /* the latest; empty for a change with no condition */
} conditions;

INLINE void conditions_end(conditions *self) {
    if (self->filter.terms.data != NULL) filter_destroy(&self->filter);
    if (self->parsed.steps.data != NULL) expression_destroy(&self->parsed);
}

/* Makes self->filter. After a failure, only conditions_end() may follow. */
INLINE znear_status conditions_bind(conditions *self, const znear_filter *where) {
    if (self->filter.terms.data != NULL) filter_destroy(&self->filter);
    self->filter = (filter){0};
    if (where->expression.size == 0) return ZNEAR_OK;
    if (!text_equal(self->parsed.source, where->expression) || self->parsed.parameter_count != where->parameter_count) {
        expression_destroy(&self->parsed);
        TRY(expression_parse(&self->parsed, &self->scope, where));
    }
    return expression_bind(&self->parsed, &self->scope, where->parameters, &self->filter);
}
