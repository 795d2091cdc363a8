/* A round: the neighbours of some query points, found on several threads and held until they are read. */
#pragma once

#include "index/read/query.h"

/* Which points are a query's neighbours. */
typedef enum relation {
    RELATION_WITHIN, /* all within the cap */
    RELATION_PAIRS,  /* the same, but only those with greater ids than the query's own */
    RELATION_GRAPH,  /* the k nearest but the query's own point */
} relation;

/* One query's rows, in the memory of the round. */
typedef struct round_answer {
    const struct hit_columns *columns;
    uint32_t first, count;
    cell source; /* its id, if the query is a stored point */
} round_answer;

/* The caller sets the members down to `sources`. The rest start as zero. */
typedef struct search_round {
    relation relation;
    prepared_query *query;
    size_t k;
    size_t most_rows; /* a round that would hold more fails with ZNEAR_ELIMIT */
    size_t count;
    const double *points;     /* the queries, or else ... */
    const point_ref *sources; /* ... the stored points that they are */

    buffer answers; /* by query */
    buffer parts;   /* by task: the columns that answers lie in, each one allocation */
    size_t part_count;
    atomic_size_t rows, bytes; /* in the parts */
    uint32_t *order;           /* in which the queries are searched; NULL for as given */
    size_t task_size;
} search_round;

/* Replaces the answers. Stopping loses the work done. */
znear_status round_search(search_round *self);

/* Replaces them by the single answer of a round of one query, which is these hits. */
znear_status round_hold(search_round *self, const hit_list *hits);

INLINE round_answer *round_answers(const search_round *self) {
    return self->answers.data;
}

/* Copies the point of a query. */
void round_point(const search_round *self, size_t query, double *point);

size_t round_bytes(const search_round *self);
void round_destroy(search_round *self);
