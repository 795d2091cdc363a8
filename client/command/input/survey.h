/* The one pass over a file. It finds every fault before a row is sent, settles what each column is, and keeps the good
 * rows, so nothing is read or unzipped twice and the file cannot change under a load. */
#pragma once

#include "input/field.h"
#include "input/plan.h"
#include "spool.h"

typedef enum purpose {
    FOR_POINTS,  /* only the coordinates count */
    FOR_JOINING, /* every other column is a field, under its own name */
    FOR_LOADING,
} purpose;

typedef struct survey_request {
    table_options file;
    destination destination;
    purpose purpose;
    void (*skip)(const char *fault, size_t count); /* is told of each bad row; without it the first is a failure */
} survey_request;

typedef struct survey {
    table table;
    point_plan points;
    size_t id_column, expiry_column; /* or NO_COLUMN */
    bool text_ids;
    bool quotes_mean_text; /* the file quotes no number that it need not, so "12" and "" are text */
    field_plan *fields;
    size_t field_count;

    size_t rows, skipped;
    size_t expired;         /* of the rows, already */
    size_t unused_columns;  /* without names, and too many to be fields */
    bool skipping_would_do; /* the fault is in one row */
    spool staged;
} survey;

/* On failure table.fault says why. Release the survey either way. */
bool survey_file(survey *survey, const survey_request *request);
void survey_release(survey *survey);
