/* The points of a watched index that are about to expire, soonest first.
 *
 * Invariant: every stored point that expires after the watches' time and by `covers` has an entry. An entry may be out
 * of date, so each is checked against its point. One search a second extends `covers`, and writes add their own rows,
 * so a time to live that is renewed in good time costs nothing here. */
#pragma once

#include "index/store.h"

/* Starts as {0}. */
typedef struct expiry_queue {
    buffer heap;
    size_t count;
    int64_t covers;
} expiry_queue;

/* Leaves it as {0}. */
void expiry_queue_release(expiry_queue *queue, const schema *schema);

znear_status expiry_queue_add(expiry_queue *queue, const schema *schema, int64_t expiry, const id_key *id);

/* Makes it cover a second beyond `until`, unless it covers that time already. `from` is the watches' time. */
znear_status expiry_queue_cover(expiry_queue *queue, const znear_view *live, int64_t from, int64_t until);

/* Takes out the next point that has expired by `now`. NULL if there is none. */
point_ref expiry_queue_take(expiry_queue *queue, const znear_view *live, int64_t now);

/* The entries that are due by `now`, counted up to `most`. */
size_t expiry_queue_due(const expiry_queue *queue, int64_t now, size_t most);
