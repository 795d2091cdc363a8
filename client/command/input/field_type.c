#include "input/field_type.h"

#include <math.h>

static text text_of_number(const cell *cell, char room[DIGITS_ROOM]) {
    return cell->kind == CELL_INT    ? format_int(cell->integer, room)
           : cell->kind == CELL_UINT ? format_unsigned(cell->unsigned_integer, room)
                                     : format_double(cell->real, room);
}

/* NaN counts as absent, since binary files have no other way to leave a number out. No field can be infinite. */
static bool is_absent(const cell *cell) {
    return cell->kind == CELL_ABSENT || (cell->kind == CELL_REAL && !isfinite(cell->real));
}

static bool is_written(const cell *cell) {
    return cell->kind == CELL_UNQUOTED || cell->kind == CELL_QUOTED;
}

bool value_of_cell(const cell *cell, znear_client_type type, char decimal, char room[DIGITS_ROOM],
                   znear_client_value *value) {
    *value = (znear_client_value){.type = is_absent(cell) ? ZNEAR_CLIENT_NULL : type};
    if (value->type == ZNEAR_CLIENT_NULL) return true;
    if (cell->kind == CELL_INT && type == ZNEAR_CLIENT_INT) {
        value->integer = cell->integer;
        return true;
    }
    if (cell->kind == CELL_REAL && type == ZNEAR_CLIENT_DOUBLE) {
        value->real = cell->real;
        return true;
    }
    value->text = cell_has_text(cell) ? cell->text : text_of_number(cell, room);
    if (type == ZNEAR_CLIENT_TEXT) return true;
    char plain[NUMERAL_ROOM];
    text written = value->text;
    /* Most numbers need no rewriting, so each is first tried as it stands. */
    bool read = (decimal == 0 || !is_written(cell)) && read_value(written, type, value);
    if (!read && is_written(cell)) read = read_value(plain_numeral(written, decimal, plain), type, value);
    value->text = (text){NULL, 0};
    if (read || !is_written(cell) || !is_null_mark(cell->text)) return read;
    *value = (znear_client_value){ZNEAR_CLIENT_NULL};
    return true;
}

/* Such as 12E3. A program that writes an exponent has one digit before it, or a point. */
static bool is_part_number(text written) {
    size_t at = 0;
    while (at < written.size && is_digit(written.bytes[at])) at++;
    return at > 1 && at + 1 < written.size && written.bytes[at] == 'E' && is_digit(written.bytes[at + 1]);
}

static bool prints_back(const cell *cell, znear_client_type type) {
    char room[DIGITS_ROOM];
    double real;
    if (type == ZNEAR_CLIENT_INT) return read_int(cell->text, &(int64_t){0});
    return read_double(cell->text, &real) && text_equals(cell->text, format_double(real, room));
}

static znear_client_type type_of_numeral(text written, char decimal) {
    char room[NUMERAL_ROOM];
    znear_client_type type = decimal == 0 ? type_of_text(written) : ZNEAR_CLIENT_TEXT;
    if (type != ZNEAR_CLIENT_TEXT) return type;
    text plain = plain_numeral(written, decimal, room);
    return decimal != 0 || plain.bytes != written.bytes ? type_of_text(plain) : type;
}

static znear_client_type type_of_cell(const cell *cell, const field_plan *plan, char decimal) {
    if (!is_written(cell))
        return cell->kind == CELL_INT    ? ZNEAR_CLIENT_INT
               : cell->kind == CELL_REAL ? ZNEAR_CLIENT_DOUBLE
                                         : ZNEAR_CLIENT_TEXT;
    znear_client_type type = type_of_numeral(cell->text, decimal);
    bool is_text =
        (type == ZNEAR_CLIENT_DOUBLE && is_part_number(cell->text)) ||
        (plan->is_verbatim && type != ZNEAR_CLIENT_NULL && type != ZNEAR_CLIENT_TEXT && !prints_back(cell, type));
    return is_text ? ZNEAR_CLIENT_TEXT : type;
}

static bool loses_code(const field_plan *plan, const cell *cell) {
    return plan->field.type != ZNEAR_CLIENT_TEXT && !plan->is_stated && cell_has_text(cell) &&
           (is_numeric_code(cell->text) || is_part_number(cell->text));
}

static bool refuse_code(input_table *table, const field_plan *plan, text code) {
    const char *name = plan->field.name, *type = type_name(plan->field.type);
    return row_error(table, plan->column,
                     "the field is %s, and would not keep '%.*s' as written; for codes, make the index anew with "
                     "--field %s:text; for numbers, add --field %s:%s",
                     type, TEXT_ARGS(code), name, name, type);
}

static bool refuse(input_table *table, const field_plan *plan, const cell *cell) {
    char room[DIGITS_ROOM];
    text shown = cell_has_text(cell) ? cell->text : text_of_number(cell, room);
    return row_error(table, plan->column, "the field is %s, and cannot take '%.*s'%s", type_name(plan->field.type),
                     TEXT_ARGS(shown), decimal_hint(shown, table->options.decimal));
}

bool field_check(input_table *table, const field_plan *plan, type_evidence *evidence) {
    const cell *cell = &table->cells[plan->column];
    char room[DIGITS_ROOM], decimal = table->options.decimal;
    znear_client_value value;
    *evidence = (struct type_evidence){ZNEAR_CLIENT_NULL};
    evidence->is_null = cell->kind == CELL_REAL && isinf(cell->real);
    if (is_absent(cell)) return true;
    if (cell_has_text(cell) && cell->text.size > MAX_TEXT_BYTES)
        return row_error(table, plan->column, "a field has at most %d bytes", MAX_TEXT_BYTES);
    if (plan->declared && !value_of_cell(cell, plan->field.type, decimal, room, &value))
        return refuse(table, plan, cell);
    if (plan->declared && loses_code(plan, cell)) return refuse_code(table, plan, cell->text);
    evidence->type = plan->declared ? value.type : type_of_cell(cell, plan, decimal);
    if (evidence->type == (plan->declared ? ZNEAR_CLIENT_NULL : ZNEAR_CLIENT_TEXT) && !plan->is_verbatim &&
        is_written(cell) && is_null_mark(cell->text))
        *evidence = (struct type_evidence){ZNEAR_CLIENT_NULL, .is_null = true};
    bool may_be_large =
        cell_has_text(cell) ? cell->text.size > 15 : cell->unsigned_integer + (UINT64_C(1) << 53) >= UINT64_C(1) << 54;
    evidence->is_large_int = evidence->type == ZNEAR_CLIENT_INT && may_be_large &&
                             !value_of_cell(cell, ZNEAR_CLIENT_DOUBLE, decimal, room, &value);
    return !plan->declared || !plan->has_large_int || evidence->type != ZNEAR_CLIENT_DOUBLE ||
           row_error(table, plan->column, "the column mixes fractions with integers too large for a double");
}

void field_add_evidence(const input_table *table, field_plan *plan, type_evidence evidence) {
    const cell *cell = &table->cells[plan->column];
    if (evidence.is_null) {
        plan->nulls++;
        plan->has_quotes |= cell->kind == CELL_QUOTED;
        sample_cell_keep(&plan->first_null, table->place, is_written(cell) ? cell->text : znear_client_text_of("inf"));
        return;
    }
    if (evidence.type == ZNEAR_CLIENT_NULL) {
        plan->has_empty_text |= cell->kind == CELL_QUOTED;
        return;
    }
    plan->values++;
    plan->field.type = MAX(plan->field.type, evidence.type);
    plan->has_large_int |= evidence.is_large_int;
    plan->has_quotes |= cell->kind == CELL_QUOTED;
    if (evidence.type == ZNEAR_CLIENT_TEXT) {
        if (is_written(cell)) sample_cell_keep(&plan->first_word, table->place, cell->text);
        return;
    }
    plan->numbers++;
    if (!is_written(cell)) return;
    char plain[NUMERAL_ROOM], decimal = table->options.decimal;
    if (decimal == 0 && (evidence.type == ZNEAR_CLIENT_DOUBLE || plan->declared))
        sample_cell_keep(&plan->marks.first[mark_of(cell->text)], table->place, cell->text);
    if (!plan->declared)
        numeral_forms_add(&plan->forms, decimal == 0 ? cell->text : plain_numeral(cell->text, decimal, plain));
}

void field_choose_type(field_plan *plan, const decimal_marks *coordinates, bool quotes_mean_text) {
    if (plan->declared) return;
    if (plan->field.type == ZNEAR_CLIENT_NULL && plan->nulls > 0) plan->field.type = ZNEAR_CLIENT_TEXT;
    bool is_numeric = plan->field.type == ZNEAR_CLIENT_INT || plan->field.type == ZNEAR_CLIENT_DOUBLE;
    /* Beside decimal points, 3,4 may as well be a list. */
    if (is_numeric && marks_have_comma(&plan->marks) && marks_have_point(coordinates)) {
        const sample_cell *first = plan->marks.first;
        plan->first_word = first[first[MARK_COMMA].seen ? MARK_COMMA : MARK_AMBIGUOUS_COMMA];
        plan->field.type = ZNEAR_CLIENT_TEXT;
    }
    if ((plan->field.type == ZNEAR_CLIENT_DOUBLE && plan->has_large_int) ||
        (quotes_mean_text && (plan->has_quotes || (plan->has_empty_text && plan->values == 0))))
        plan->field.type = ZNEAR_CLIENT_TEXT;
}
