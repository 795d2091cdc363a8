/* What an index should hold: a plain array of points, each with three fields and an expiry. */
#pragma once

#include "support/oracle.h"

enum { FIELD_SEATS, FIELD_LOAD, FIELD_TAG, FIELD_COUNT }; /* int, double and text */

enum { MODEL_DIMS = 40 };

extern const char *const field_names[FIELD_COUNT];

typedef struct model_point {
    bool stored;
    double at[MODEL_DIMS];
    znear_value fields[FIELD_COUNT];
    int64_t expires_at;
} model_point;

/* A point's id is made from its place in the array. */
typedef struct model {
    oracle_space space;
    bool text_ids, has_fields;
    int64_t now;
    size_t size;
    model_point *points;
    bool seats_widened;   /* to doubles */
    bool has_extra_field; /* after the three; its values are not followed */
} model;

model model_copy(const model *original);

static inline bool model_is_live(const model *model, size_t which) {
    const model_point *point = &model->points[which];
    return point->stored && (point->expires_at == 0 || point->expires_at > model->now);
}

uint64_t model_number(size_t which);
znear_text model_text_id(size_t which); /* lives for ever */
int model_compare_ids(const model *model, size_t a, size_t b);

/* The point that a row of results names. The second requires that it is live. */
size_t model_row_id(const model *model, const znear_results *results, size_t row);
size_t model_row(const model *model, const znear_results *results, size_t row);

znear_value random_field_value(randomness *random, int field);
int compare_values(const znear_value *a, const znear_value *b);

/* A random filter: its text, and its verdict on every point of the model by SQL's rules. Free `passes`. */
typedef struct model_filter {
    char text[2048];
    znear_value parameters[64];
    size_t parameter_count;
    bool *passes;
} model_filter;

/* Draws the filter that `source` would give, and judges the points of a later model by it. */
void model_filter_redraw(model_filter *filter, const model *source, const model *model, randomness *random, bool empty);

static inline void model_filter_draw(model_filter *filter, const model *model, randomness *random, bool empty) {
    model_filter_redraw(filter, model, model, random, empty);
}

static inline znear_filter model_filter_source(const model_filter *filter) {
    return (znear_filter){TEXT(filter->text), filter->parameters, filter->parameter_count};
}

/* Checks a row's point, fields and expiry, bit for bit. */
void model_check_details(const model *model, const znear_results *results, size_t row);
