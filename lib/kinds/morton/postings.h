/* Postings: for each indexed field, a second skip list that orders the points by that field's value.
 *
 * Summaries cannot find one value among thousands that are mixed through space; postings can. A posting is a
 * one-dimensional key made from the value, followed by the point's coordinates and tie, which lead back to it in the
 * main list of the same version. Keys may collide, so a search checks what it finds against the whole filter. */
#pragma once

#include "kinds/morton/list/list.h"
#include "kinds/morton/search/block_tree.h"

typedef struct postings {
    const schema *records; /* of the main list */
    space space;
    schema schema;
    int count;
    int columns[ZNEAR_MAX_INDEXED_FIELDS];
    list lists[ZNEAR_MAX_INDEXED_FIELDS];
} postings;

znear_status postings_init(postings *postings, index_context *context);

/* Precedes a writer's put() with these arguments, or its remove() if `is` is NULL. */
void postings_update(postings *postings, point_ref was, const record *is);

/* Whether the filter tests a field that has postings. */
bool postings_could_serve(const postings *postings, const filter *filter);

/* If the postings show that few points of `main` can pass the search's filter, sets search->listed to those that do.
 * `roots` are those of the postings' lists. */
znear_status postings_list_matches(const postings *postings, const void *const *roots, const block_tree *main,
                                   search *search);

znear_status postings_check(const postings *postings, const list *main);
