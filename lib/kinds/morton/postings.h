/* Postings: for each indexed field, a second skip list that orders the points by that field's value.
 *
 * Summaries cannot find one value among thousands that are mixed through space; postings can. A posting is a
 * one-dimensional key made from the value, followed by what leads back to the point in the same version: its
 * coordinates and tie if it is in a skip list, or its row if it is in a page array. Keys may collide, so a search
 * checks what it finds against the whole filter. */
#pragma once

#include "kinds/morton/list/list.h"
#include "kinds/morton/search/block_tree.h"
#include "kinds/search/page_array.h"

typedef struct postings {
    const schema *records; /* of the main list */
    space space;
    schema schema;
    int count;
    int columns[ZNEAR_MAX_INDEXED_FIELDS];
    list lists[ZNEAR_MAX_INDEXED_FIELDS];
} postings;

typedef enum posting_target { POSTINGS_TO_LIST, POSTINGS_TO_ROWS } posting_target;

/* They start as zeros, and must stay where they are. Call postings_destroy() afterwards, whatever this returns. */
znear_status postings_init(postings *postings, index_context *context, posting_target target);
void postings_destroy(postings *postings);

/* These do the postings' part of the kind_writer's calls of the same names. `roots` has one for each list. */
size_t postings_bytes(const postings *postings);
size_t postings_row_bytes(const postings *postings);
znear_status postings_tidy(postings *postings, size_t most, size_t *done);
void postings_revert(postings *postings, const void *const *roots);

INLINE void postings_freeze(const postings *postings, const void **roots) {
    for (int i = 0; i < postings->count; i++) roots[i] = postings->lists[i].root;
}

/* Prepares for one update, and adds what the arena must reserve to *cost. */
INLINE znear_status postings_reserve(postings *postings, arena_cost *cost) {
    for (int i = 0; i < postings->count; i++) TRY(list_reserve(&postings->lists[i], 0, cost));
    return ZNEAR_OK;
}

/* Whether the filter tests a field that has postings. */
bool postings_could_serve(const postings *postings, const filter *filter);

/* The most postings worth following in place of a search by place for the k nearest: each costs about a descent, and
 * with m matches that search meets one every points / m. */
INLINE size_t few_postings(size_t points, size_t k) {
    return 16 + (size_t)sqrt((double)points * (double)k) / 2;
}

/* ---- Of the points in a skip list ---- */

/* Precedes a writer's put() with these arguments, or its remove() if `is` is NULL. */
void postings_update(postings *postings, point_ref was, const record *is);

/* Posts every point of `main`, in postings that are empty. Fails as list_fill() does. */
znear_status postings_fill(postings *postings, const index_context *context, const list *main);

/* If the postings show that few points of `main` can pass the search's filter, sets search->listed to those that do. */
znear_status postings_list_matches(const postings *postings, const void *const *roots, const block_tree *main,
                                   search *search);

znear_status postings_check(const postings *postings, const list *main);

/* ---- Of the rows of a page array ---- */

/* A row that had the values at `was` is to have those of a whole record. Either is NULL for none. */
void postings_update_row(postings *postings, size_t row, point_ref was, const record *whole);

/* Posts all the values of a page, and reserves for that itself. */
znear_status postings_add_page(postings *postings, const page_array *pages, size_t number);

/* If the postings show that at most `most` rows can pass the search's filter, sets search->listed to those that do. */
znear_status postings_list_rows(const postings *postings, const void *const *roots, const page_array *pages,
                                size_t most, search *search);

/* Checks that the postings are just those of the rows. `overlay` and `deleted` may be NULL. */
znear_status postings_check_rows(const postings *postings, const page_array *pages, const overlay *overlay,
                                 const tombstones *deleted);
