/* Postings: for each indexed field, a second skip list that orders the points by that field's value.
 *
 * Summaries cannot find one value among thousands that are mixed through space; postings can. A posting is a
 * one-dimensional key made from the value, followed by the point's coordinates and tie, which lead back to it in the
 * main list of the same version. Keys may collide, so a search checks what it finds against the whole filter. */
#pragma once

#include "kinds/morton/source.h"

typedef struct postings {
    const schema *records; /* of the main list */
    space space;
    schema schema;
    int count;
    int columns[ZNEAR_MAX_INDEXED_FIELDS];
    list lists[ZNEAR_MAX_INDEXED_FIELDS];
} postings;

znear_status postings_init(postings *postings, ground *ground);

/* The heap reservation for one postings_update(). */
size_t postings_change_cost(const postings *postings);

/* Follows a change to a point. `was` is NULL for a new one, and `is` for a deleted one. */
void postings_update(postings *postings, const record *was, const record *is);

/* If the postings show that few points can pass the search's filter, makes `source` list those that do, in `memory`.
 * `roots` are those of the postings' lists. */
znear_status postings_narrow(const postings *postings, const void *const *roots, search *search, source *source,
                             buffer *memory);

znear_status postings_check(const postings *postings, const list *main);
