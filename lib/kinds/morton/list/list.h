/* The skip list: records in Morton order of their keys, changed in place from the leaf upward.
 *
 * A boundary is promoted to the lane above by its height in the order, not by a coin. Blocks are therefore quadtree
 * cells, and their boxes do not overlap. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list/lanes.h"
#include "kinds/morton/list/seek.h"
#include "records/id_table.h"

typedef struct list {
    block_owner owner; /* first, so that the arena's callback finds the list */
    int owner_number;
    list_format format;
    cow_arena *arena;
    block *root; /* a node */
    lanes lanes;
    id_table *ids; /* told where each point is; may be NULL */

    size_t change_cost;              /* the most bytes that one change allocates */
    int cost_lane, cost_field_count; /* the root lane and the field count that `change_cost` holds for */

    bool inserting;      /* the latest put brought a new point, so the next probably will */
    uint64_t removed_in; /* the arena's `old_below` at the latest removal, which names its transaction */

    size_t wear;        /* added to all blocks since the last sweep began */
    size_t wear_before; /* the same, at the previous list_tidy() */
    int sweep_lane;     /* with `sweep_next`, where a sweep goes on; that is 0 between sweeps */
    uint32_t sweep_next;
} list;

/* The list must stay where it is. Call list_destroy() afterwards, whatever this returns. */
znear_status list_init(list *list, const space *space, const schema *schema, cow_arena *arena, id_table *ids);
void list_destroy(list *list);

/* The bytes that the list holds outside the arena. */
INLINE size_t list_bytes(const list *list) {
    return list->lanes.table.capacity;
}

void list_work_out_cost(list *list, int field_count);

/* As the writer's row_bytes(). */
size_t list_row_bytes(const list *list, int field_count);

/* Prepares for one change to records that have up to so many fields, and adds what the arena must reserve to *cost. */
INLINE znear_status list_reserve(list *list, int field_count, arena_cost *cost) {
    if (UNLIKELY(list->cost_lane != list->root->lane || list->cost_field_count != field_count))
        list_work_out_cost(list, field_count);
    cost->blocks += list->change_cost;
    return lanes_reserve(&list->lanes, 4 * ((size_t)list->cost_lane + 3));
}

/* ---- Changes. `likely_leaf` is the number of a leaf that may hold the position; any number will do. ---- */

void list_insert(list *list, const record *whole, const position *at, uint32_t likely_leaf);
void list_remove(list *list, point_ref old);

/* `at` is where the changed point belongs, and may be NULL if its coordinates stay. */
void list_change(list *list, point_ref old, const record *change, const position *at, uint32_t likely_leaf);

/* Inserts, removes or moves a point, in a list with no values and no id table. The point with this id was at `was`, or
 * is new if that is NULL, and `is` is NULL if it is to go. */
void list_update(list *list, const double *was, const double *is, cell id);

/* ---- Upkeep ---- */

/* Goes back to an earlier version, after cow_abort(). Any id table is empty, and is filled again. */
void list_revert(list *list, const block *root);

/* Goes on with a sweep of the lanes that tightens worn blocks and trims leaves, if one is due. Looks at about `most`
 * points, and adds their number to *done. */
znear_status list_tidy(list *list, int field_count, size_t most, size_t *done);

/* Follows the bounds on expiry towards a point that expired by `now`. If they were only loose, it tightens them and
 * returns NULL. Draws on list_reserve(). */
point_ref list_find_expired(list *list, int64_t now);

/* Also sets *count to the number of records. */
znear_status list_check(const list *list, size_t *count);
