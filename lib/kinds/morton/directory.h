/* The writer's map from an id to its leaf. Snapshots have no use for it, so it is never copied.
 *
 * An entry holds only 32 bits of the id's hash and a leaf's number, which survives copying; the leaf has the id itself.
 * Entries lie in the order of their hashes, give or take linear probing, so growing the table is one sequential pass.
 */
#pragma once

#include "kinds/morton/block.h"

typedef struct directory_entry {
    uint32_t hash;
    uint32_t leaf; /* 0 in an empty entry */
} directory_entry;

typedef union leaf_slot {
    block *leaf;
    uint32_t next_free;
} leaf_slot;

/* Starts as {0}. */
typedef struct directory {
    directory_entry *entries;
    size_t capacity, count;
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

void directory_add(directory *directory, uint64_t hash, uint32_t leaf);
void directory_move(directory *directory, uint64_t hash, uint32_t from, uint32_t to);
void directory_remove(directory *directory, uint64_t hash, uint32_t leaf);

/* NULL if no point has the id. */
point_ref directory_find(const directory *directory, const schema *schema, int dims, const sought_text *id);

/* The entry that most likely belongs to this hash, without reading any leaf; NULL if there is none. */
const directory_entry *directory_guess(const directory *directory, uint64_t hash);

INLINE size_t directory_home(const directory *directory, uint64_t hash) {
    return (uint32_t)hash * (uint64_t)directory->capacity >> 32;
}

INLINE void directory_prefetch(const directory *directory, uint64_t hash) {
    __builtin_prefetch(&directory->entries[directory_home(directory, hash)]);
}

/* Refills the directory from an earlier version of its list. */
void directory_rebuild(directory *directory, const schema *schema, int dims, block *root);
