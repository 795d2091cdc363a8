/* Histories of points that move as vehicles do: mostly a little, and with a few fields changing on the way. */
#pragma once

#include "lib/history.h"

typedef enum stride {
    STRIDE_NONE,  /* the change has no points */
    STRIDE_SHORT, /* far less than a leaf's width */
    STRIDE_LEAF,  /* about a leaf's width */
    STRIDE_FAR,
    STRIDE_DEPOT, /* to one position, or right beside it */
    STRIDE_MIXED, /* any of those for each row, or to where the point already is */
} stride;

enum { ALL_FIELDS = (1 << FIELD_COUNT) - 1 };

typedef struct fleet_order {
    znear_action action; /* ZNEAR_DELETE_WHERE empties a random box, and ignores the rest */
    size_t count;
    size_t first;  /* the rows are consecutive points from this one, unless ... */
    bool shuffled; /* ... they are random ones, with repeats */
    stride stride;
    unsigned fields; /* a bit for each that is set */
    bool wide;       /* values need up to 8 bytes, and texts are many; else one byte does */
    bool fractional; /* `seats` comes as doubles, which widens it */
    bool expires;
    bool new_field; /* one more, that the model does not follow */
} fleet_order;

/* A change, and the arrays it points into. */
typedef struct fleet_change {
    znear_change change;
    znear_column columns[FIELD_COUNT + 1];
    size_t *which; /* the point of each row */
    double low[MODEL_DIMS], high[MODEL_DIMS];
    void *arrays[24];
    size_t array_count;
} fleet_change;

/* Draws a change and applies it to the model. It must stay where it is until fleet_change_release(). */
void fleet_draw(history *history, const fleet_order *order, fleet_change *drawn);
void fleet_change_release(fleet_change *drawn);

/* One row as a change of its own, which points into `columns`. */
znear_change fleet_row(const history *history, const fleet_change *drawn, size_t row,
                       znear_column columns[FIELD_COUNT + 1]);

/* Draws a change, and writes it as one batch. */
void fleet_write(history *history, fleet_order order);

/* Checks the invariants, every point, and some searches of each sort. */
void fleet_check(history *history);

/* A snapshot, and the model as it was when that was taken. Starts as {0}. */
typedef struct past {
    znear_view *snapshot;
    model model;
} past;

void past_take(past *past, const history *history);

/* Lists the whole snapshot and searches it. Expiry is judged by the history's present time. */
void past_check(const past *past, history *history);

/* Accepts one that was never taken. */
void past_release(past *past);
