/* A column that becomes a field. Its type is the narrowest that keeps every value. */
#pragma once

#include "input/numeral.h"
#include "input/table.h"

enum { MAX_FIELDS = 128, MAX_TEXT_BYTES = 65535 };

typedef struct field_plan {
    size_t column;
    znear_client_field field; /* the plan owns the name */
    bool declared;            /* the index or an option fixes its type */
    bool is_stated;           /* an option does, so the user wants codes such as 007 read as numbers */
    bool is_verbatim;         /* it is to be printed, so a number is one only if it prints back as it is written */
    bool is_padding;          /* it has neither a name nor a value, and is no field after all */

    size_t values, numbers;
    size_t nulls; /* cells such as NA and inf, which are absent unless the field is text */
    sample_cell first_null;
    bool has_large_int, has_quotes, has_empty_text;
    sample_cell first_word; /* the first cell that is no number, for a message */
    size_t twin_place;      /* if that cell is a number after all: where the same one is written otherwise */
    decimal_marks marks;
    numeral_forms forms;
} field_plan;

/* What one cell shows of its field's type. */
typedef struct type_evidence {
    znear_client_type type;
    bool is_large_int; /* an integer that no double holds exactly */
    bool is_null;      /* a cell such as NA or inf */
} type_evidence;

/* Fails, with the table's error, if the field cannot take the latest row's cell. Changes nothing else. */
bool field_check(input_table *table, const field_plan *plan, type_evidence *evidence);

/* Records the cell's evidence. Call it only once the whole row is known to be good. */
void field_add_evidence(const input_table *table, field_plan *plan, type_evidence evidence);

/* Decides the type, after the last row. `coordinates` has the marks of all their columns. */
void field_choose_type(field_plan *plan, const decimal_marks *coordinates, bool quotes_mean_text);

/* Reads a cell as `type`; as a number, NA and the like are absent. A number that must become text is written in `room`.
 * An int may come back as a double. */
bool value_of_cell(const cell *cell, znear_client_type type, char decimal, char room[DIGITS_ROOM],
                   znear_client_value *value);
