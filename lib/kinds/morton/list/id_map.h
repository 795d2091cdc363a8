/* The way from an id to its point: the id table has the leaf's number, and the slot where the point was last seen.
 * Snapshots have no use for it, so it is never copied. */
#pragma once

#include "kinds/morton/list/list.h"

INLINE uint32_t place_of(const block *leaf, int slot) {
    return leaf->number << SLOT_BITS | (uint32_t)slot;
}

INLINE block *place_leaf(const list *list, uint32_t place) {
    return lanes_at(&list->lanes, place >> SLOT_BITS)->block;
}

INLINE int place_slot(uint32_t place) {
    return (int)(place % LEAF_SIZE);
}

/* NULL if no point has the id. Changes nothing, so it may overlap other reads. */
point_ref id_map_find(const list *list, const id_key *id);

/* Overlaps the cache misses of finding these. It changes nothing either. */
void id_map_prefetch_ids(const list *list, const id_key *ids, int count);

/* Makes room for this many more ids. */
znear_status id_map_reserve(list *list, size_t more_ids);

/* Enters the points of these leaves, which have their numbers. It reads nothing else of the list. */
void id_map_add_leaves(const list *list, block *const *leaves, size_t count);

/* Enters every point in an empty table, leaf by leaf. */
void id_map_fill(list *list);

/* Sets the hashes of a leaf's ids, by slot from `first` on, and starts fetching what id_map_redirect() will change. */
void id_map_hash_ids(const list *list, const block *leaf, int first, uint64_t *hashes);

/* Tells the table that those points have come from the leaf numbered `from`. */
void id_map_redirect(list *list, const block *leaf, int first, const uint64_t *hashes, uint32_t from);
