/* Where the next few points of a writer will probably go. They descend the list together, a lane at a time, so that
 * their cache misses overlap. The list may change before a point's turn, so its way is only a guess. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list.h"

enum { FORECAST_DIMS = 8, FORECAST_DEPTH = 16 };

/* Starts as {0}. */
typedef struct forecast {
    int count, next;
    uint8_t entries[MOST_COMING][FORECAST_DEPTH]; /* taken at each step */
    double points[MOST_COMING * FORECAST_DIMS], keys[MOST_COMING * FORECAST_DIMS];
} forecast;

/* Takes the rows' destinations, if the list is large enough to gain. */
void forecast_note(forecast *forecast, const list *list, const coming_rows *rows);

/* Adds a place in a leaf, which is good only for forecast_descend(). */
void forecast_note_leaf(forecast *forecast, const list *list, const block *leaf);

/* Finds their ways, and starts fetching the blocks on them. */
void forecast_descend(forecast *forecast, const list *list);

/* As list_aim(), and quicker if this is the point foreseen. */
void forecast_aim(forecast *forecast, list *list, const double *point, uint64_t tie);
