/* The skip list: records in Morton order of their keys, with copy-on-write changes.
 *
 * A boundary is promoted to the lane above by its height in the order, not by a coin. Blocks are therefore quadtree
 * cells, and their boxes do not overlap. */
#pragma once

#include "kernels/kernels.h"
#include "kinds/morton/block.h"
#include "kinds/morton/directory.h"
#include "space/order.h"

/* What a reader may use: it never changes. */
typedef struct list_format {
    const space *space;
    const schema *schema;
    const struct morton_kernels *kernels;
    int dims;
    size_t leaf_bytes, node_bytes;
} list_format;

list_format list_format_for(const space *space, const schema *schema);

/* Where a record belongs in the order. */
typedef struct position {
    double key[MAX_DIMS];
    uint64_t tie;
} position;

/* The way from the root to a leaf. */
typedef struct path {
    int depth; /* nodes on the path; nodes[0] is the root */
    block *leaf;
    block *nodes[MAX_LANES];
    int entries[MAX_LANES]; /* the one taken in each */
} path;

typedef struct list {
    list_format format;
    heap *heap;
    directory *directory; /* told of every leaf and of every point that changes leaves; may be NULL */
    block *root;          /* a node */
    position aim;         /* set by list_aim(), with ... */
    path way;             /* ... the path to it; of depth 0 once that is out of date */
    bool lingering;       /* the last two aims ended in one node, as they do in a bulk load */
} list;

INLINE void position_of(const list_format *format, const double *point, uint64_t tie, position *at) {
    space_keys(format->space, point, 0, 1, at->key);
    at->tie = tie;
}

/* The directory must have room for a leaf. */
znear_status list_init(list *list, const space *space, const schema *schema, heap *heap, directory *directory);

/* The heap reservation for one change. */
size_t list_change_cost(const list *list);

/* Goes back to an earlier version. */
void list_revert(list *list, const block *root);

/* Finds where a record is to go, and starts fetching the memory there. It must precede each insert and replace. */
void list_aim(list *list, const double *point, uint64_t tie);

void list_insert(list *list, const record *record);
void list_replace(list *list, point_ref old, const record *record);
void list_remove(list *list, point_ref old);

/* One of those three, for a list with no directory. The record with this tie was at the point `was`, or is new if that
 * is NULL, and `is` is NULL if it is to go. */
void list_update(list *list, const double *was, const record *is, uint64_t tie);

/* The record at this point with this tie, which must exist in that version of the list. */
point_ref list_find(const list_format *format, const block *root, const double *point, uint64_t tie);

/* Also sets *count to the number of records. */
znear_status list_check(const list *list, size_t *count);
