/* The writer's map from an id to its leaf, by way of the leaf's number, which survives copying. Snapshots have no use
 * for it, so it is never copied. */
#pragma once

#include "kinds/morton/block.h"
#include "records/id_table.h"

typedef union leaf_slot {
    block *leaf;
    uint32_t next_free;
} leaf_slot;

/* Starts as {0}. */
typedef struct directory {
    id_table ids;
    buffer leaves; /* a leaf_slot for each number */
    uint32_t last_number, free_number;
} directory;

void directory_destroy(directory *directory);
size_t directory_bytes(const directory *directory);

enum { NEW_LEAVES_PER_CHANGE = 2 };

/* Makes room for this many more ids, and for the leaves of one change. */
znear_status directory_reserve(directory *directory, size_t more_ids);

void directory_add_leaf(directory *directory, block *leaf); /* and numbers it */
void directory_remove_leaf(directory *directory, const block *leaf);

INLINE leaf_slot *directory_leaves(const directory *directory) {
    return directory->leaves.data;
}

INLINE void directory_set_leaf(directory *directory, block *leaf) {
    directory_leaves(directory)[leaf->number].leaf = leaf;
}

/* NULL if no point has the id. */
point_ref directory_find(const directory *directory, const schema *schema, int dims, const sought_text *id);

/* Refills the directory from an earlier version of its list. */
void directory_rebuild(directory *directory, const schema *schema, int dims, block *root);
