/* The first pass of a load: it reads every row, to settle what each column is and to find any fault before a single
 * row is sent. */
#pragma once

#include "input/plan.h"

typedef struct field_plan {
    size_t column;
    znear_client_field field;
    bool declared; /* so its type is not ours to choose */
    bool has_large_int;
} field_plan;

typedef struct survey {
    point_plan points;
    size_t id_column, expiry_column; /* or NO_COLUMN */
    bool text_ids;
    field_plan *fields;
    size_t field_count;
    size_t rows;
} survey;

/* `config` is as for plan_points(). */
survey survey_table(table *table, const arguments *arguments, const znear_client_config *config, bool exists);

/* A cell of a field, as its planned type. Fails if it is not one. */
znear_client_value read_field(const table *table, const row *row, const field_plan *plan);

/* 0 for an empty cell. */
int64_t read_expiry(const survey *survey, const row *row);
