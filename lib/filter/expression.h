/* Expressions: a filter's text, parsed once, and then bound to any number of sets of parameters. */
#pragma once

#include "filter/terms.h"

typedef enum step_kind { STEP_COMPARISON, STEP_IN_LIST, STEP_ABSENT, STEP_AND, STEP_OR } step_kind;

/* A test or a join, in postfix order. */
typedef struct step {
    step_kind kind;
    int column;
    int accepted;     /* of a comparison: the COMPARES_ bits that pass */
    bool negated;     /* of a test that is not a comparison */
    size_t start;     /* of its value in the source, for errors */
    size_t parameter; /* counted from 1; 0 for a literal */
    operand literal;  /* its text is owned */
} step;

typedef struct expression {
    znear_text source; /* borrowed */
    size_t parameter_count;
    buffer steps;
    int count;
} expression;

/* Reads how many parameters there are, but not their values. Call expression_destroy() afterwards, whatever this
 * returns. */
znear_status expression_parse(expression *parsed, const filter_scope *scope, const znear_filter *source);
void expression_destroy(expression *parsed);

/* Binds to as many parameters as it was parsed with. Call filter_destroy() afterwards, whatever this returns. */
znear_status expression_bind(const expression *parsed, const filter_scope *scope, const znear_value *parameters,
                             filter *filter);

/* Refuses to compare a column with values of the other sort. The error does not yet say where. */
znear_status check_comparable(const filter_scope *scope, int column, bool with_text);
