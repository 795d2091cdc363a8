/* A GEOSEARCH, or one of its relatives, as read from its words. */
#pragma once

#include "resp/commands/commands.h"

typedef enum search_shape { SHAPE_NONE, SHAPE_RADIUS, SHAPE_BOX, SHAPE_POLYGON } search_shape;

typedef struct search {
    znear_text key;
    znear_text member; /* to search from; its bytes are NULL if the centre is given */
    position centre;

    search_shape shape;
    double radius, width, height; /* in Redis's metres */
    Znear__Points *ring;          /* of a polygon; closed */
    double unit;                  /* of the reply, in metres */

    uint64_t count; /* 0 for all */
    bool any, descending;
    bool with_distance, with_score, with_position;
    Znear__Filter *where; /* may be NULL */

    znear_text destination; /* its bytes are NULL unless the result is stored */
    bool stores_distances;
} search;

/* The search borrows the words' texts, and has its other parts in the arena. */
bool search_read(const resp_command *command, arena *arena, search *search, error *error);
