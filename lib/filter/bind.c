/* Binding an expression to its parameters. */
#include "filter/expression.h"
#include "filter/lexer.h"

typedef struct binder {
    const expression *parsed;
    const filter_scope *scope;
    const znear_value *parameters;
    filter *filter;
    size_t bytes;   /* of the expression and of every text parameter used */
    size_t members; /* of the lists used */
} binder;

static znear_status locate(const binder *self, const step *test, znear_status status) {
    return status == ZNEAR_EINVAL ? lexer_locate_error(&(lexer){.source = self->parsed->source}, test->start, status)
                                  : status;
}

znear_status check_comparable(const filter_scope *scope, int column, bool with_text) {
    bool text = column_type(scope, column) == ZNEAR_TEXT;
    if (text == with_text) return ZNEAR_OK;
    return FAIL(ZNEAR_EINVAL, "'%s' is %s, and cannot be compared with %s",
                column == ID_COLUMN ? "id" : scope->fields->fields[column].name.bytes, text ? "text" : "a number",
                text ? "a number" : "text");
}

static znear_status read_scalar(binder *self, const znear_value *given, operand *value) {
    *value = (operand){.kind = OPERAND_NUMBER};
    switch (given->type) {
    case ZNEAR_INT: value->number = given->integer; return ZNEAR_OK;
    case ZNEAR_UINT: value->number = given->unsigned_integer; return ZNEAR_OK;
    case ZNEAR_DOUBLE:
        value->number = given->real;
        return isnan(given->real) ? FAIL(ZNEAR_EINVAL, "this parameter is NaN") : ZNEAR_OK;
    case ZNEAR_TEXT:
        *value = (operand){.kind = OPERAND_TEXT, .text = given->text};
        if (given->text.size > ZNEAR_MAX_FILTER_BYTES - self->bytes) return FAIL_FILTER_BYTES();
        self->bytes += given->text.size;
        return ZNEAR_OK;
    case ZNEAR_LIST:
        return FAIL(ZNEAR_EINVAL, "this parameter is a list, which can only follow `in`, without brackets");
    default: value->kind = OPERAND_NULL; return ZNEAR_OK;
    }
}

static znear_status bind_comparison(binder *self, const step *test, const znear_value *given) {
    operand value;
    TRY(read_scalar(self, given, &value));
    if (value.kind != OPERAND_NULL) TRY(check_comparable(self->scope, test->column, value.kind == OPERAND_TEXT));
    return terms_push_comparison(self->filter, self->scope, test->column, test->accepted, &value);
}

static bool has_its_array(const znear_list *list) {
    return (list->type == ZNEAR_INT && list->ints != NULL) || (list->type == ZNEAR_UINT && list->uints != NULL) ||
           (list->type == ZNEAR_DOUBLE && list->doubles != NULL) || (list->type == ZNEAR_TEXT && list->texts != NULL);
}

static znear_status bind_list(binder *self, const step *test, const znear_value *given) {
    if (given->type != ZNEAR_LIST)
        return FAIL(ZNEAR_EINVAL, "this parameter is not a list; write a single value in brackets");
    const znear_list *list = given->list;
    if (list == NULL || (list->count > 0 && !has_its_array(list)))
        return FAIL(ZNEAR_EINVAL, "this list lacks the array that its type names");
    if (list->count > ZNEAR_MAX_LIST_VALUES - self->members)
        return FAIL(ZNEAR_ELIMIT, "a filter's lists have at most %d values", ZNEAR_MAX_LIST_VALUES);
    self->members += list->count;
    if (list->count > 0) TRY(check_comparable(self->scope, test->column, list->type == ZNEAR_TEXT));
    for (size_t i = 0; list->type == ZNEAR_DOUBLE && i < list->count; i++)
        if (isnan(list->doubles[i])) return FAIL(ZNEAR_EINVAL, "this list has a NaN");
    return terms_push_list(self->filter, self->scope, test->column, test->negated, list);
}

static znear_status bind_step(binder *self, const step *next) {
    filter *filter = self->filter;
    if (next->kind == STEP_AND) return terms_push_and(filter);
    if (next->kind == STEP_OR) return terms_push_or(filter);
    if (next->kind == STEP_ABSENT)
        return terms_push(filter, &(term){.kind = TERM_ABSENT, .column = next->column, .negated = next->negated});
    if (next->parameter == 0)
        return terms_push_comparison(filter, self->scope, next->column, next->accepted, &next->literal);
    return (next->kind == STEP_IN_LIST ? bind_list : bind_comparison)(self, next,
                                                                      &self->parameters[next->parameter - 1]);
}

znear_status expression_bind(const expression *parsed, const filter_scope *scope, const znear_value *parameters,
                             filter *filter) {
    *filter = (struct filter){.schema = scope->schema, .kernels = scope->kernels, .overlay = scope->overlay};
    binder self = {parsed, scope, parameters, filter, parsed->source.size};
    for (const step *next = parsed->steps.data; next != (const step *)parsed->steps.data + parsed->count; next++)
        TRY(locate(&self, next, bind_step(&self, next)));
    return ZNEAR_OK;
}

znear_status filter_compile(filter *filter, const filter_scope *scope, const znear_filter *source) {
    *filter = (struct filter){.schema = scope->schema, .kernels = scope->kernels, .overlay = scope->overlay};
    if (source->expression.size == 0) return ZNEAR_OK;
    expression parsed;
    znear_status status = expression_parse(&parsed, scope, source);
    if (status == ZNEAR_OK) status = expression_bind(&parsed, scope, source->parameters, filter);
    expression_destroy(&parsed);
    return status;
}
