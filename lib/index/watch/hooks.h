/* What the rest of the engine tells an index's watches. The caller holds the index's lock exclusively. `set` is
 * index->watches, which is NULL while no one watches. */
#pragma once

#include "index/store.h"

typedef struct watch_set watch_set;

/* ---- Writes ---- */

/* Precedes a write, and any reclaiming of what expired by `now`. It may set index->watches to NULL. It does nothing in
 * a transaction. */
void watches_advance(znear_index *index, int64_t now);

/* One of these follows the rows of a write, with the live view refreshed and no transaction open. `set` may be NULL. */
void watches_publish(watch_set *set);
void watches_take_back(watch_set *set);

/* ---- Rows ---- */

void watches_prefetch(const watch_set *set, const pending_row *rows, int count);

/* Around the writing of a row, whose stored point may be NULL. */
void watches_before_write(watch_set *set, const id_key *id, point_ref stored, const record *written);
void watches_after_write(watch_set *set, const id_key *id, const record *written);

/* Before a removal that cannot fail any more. */
void watches_before_removal(watch_set *set, const id_key *id, point_ref stored);

/* ---- Others ---- */

/* Ends the watches that cannot go on under the altered fields. */
struct altered_fields;
void watches_before_alter(watch_set *set, const struct altered_fields *plan);

/* Follows a rewind, which changed no point's membership unless it failed halfway. */
void watches_rewind(watch_set *set, int64_t to, znear_status outcome);

/* As znear_cost.work, of the next watches_advance(). The lock may be shared. */
size_t watches_pending_work(const watch_set *set);

/* Ends the watches of an index that is being freed. It needs no lock. */
void watches_free(znear_index *index);
