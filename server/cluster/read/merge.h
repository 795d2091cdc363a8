/* Making one answer of several shards' answers. No sockets and no threads. */
#pragma once

#include "api/reply.h"

/* One shard's rows, and how far they have been merged. */
typedef struct page {
    const Znear__Rows *rows;
    bool more;   /* the shard has rows beyond these */
    size_t row;  /* the next row to merge */
    size_t slot; /* the query that the row belongs to, as an index into rows->counts */
    size_t left; /* the rows of that query that remain */
} page;

page page_of(const Znear__Reply *reply);

static inline bool page_is_spent(const page *page) {
    return page->left == 0;
}

/* Of one page for each shard: those that are spent, and whose shards have more. */
uint64_t pages_drained(const page *pages, size_t count);

bool pages_have_ended(const page *pages, size_t count);

/* The results borrow from the pages and from the arena. */
typedef struct merger {
    page *pages;
    size_t count;
    row_shape shape;
    arena *arena;
    error *error;
    znear_results results;
    bool by_id;    /* a query's rows have no distances, but are in the order of their ids */
    bool left_out; /* merge_nearest() passed over rows beyond the k-th */
} merger;

/* By query, then distance, then id, as one index would. Takes up to `most` rows, and stops where a page is spent but
 * its shard has more, since the next row may be there. The counts run from `first_query` to that of the last row, and
 * over at least `queries`. */
bool merge_in_order(merger *merger, size_t most, size_t first_query, size_t queries);

/* The k nearest for each query, from pages that each have a shard's whole answer to all the queries. */
bool merge_nearest(merger *merger, size_t k);

/* Merges the replies to a get, in which each id was found by at most one shard. */
bool merge_by_id(merger *merger);

/* All the rows of each page in turn. The pages have the same columns, and need no counts. */
bool merge_whole(merger *merger);

bool merge_totals(merger *merger, Znear__Range__Aggregate aggregate);

/* Adds to the descriptions in `whole` those of the same indexes in another shard. */
void merge_indexes(Znear__Indexes *whole, const Znear__Indexes *part);
