#include "kinds/morton/directory.h"

static const size_t MAX_POINTS = 2000000000;

void directory_destroy(directory *directory) {
    free(directory->entries);
    free(directory->leaves.data);
}

size_t directory_bytes(const directory *directory) {
    return directory->capacity * sizeof(directory_entry) + directory->leaves.capacity;
}

INLINE size_t after(const directory *directory, size_t at) {
    return at + 1 == directory->capacity ? 0 : at + 1;
}

/* The first entry from `at` on that is empty or has this hash. */
INLINE size_t probe_from(const directory *directory, size_t at, uint64_t hash) {
    while (directory->entries[at].leaf != 0 && directory->entries[at].hash != (uint32_t)hash) at = after(directory, at);
    return at;
}

void directory_add(directory *directory, uint64_t hash, uint32_t leaf) {
    size_t at = directory_home(directory, hash);
    while (directory->entries[at].leaf != 0) at = after(directory, at);
    directory->entries[at] = (directory_entry){(uint32_t)hash, leaf};
    directory->count++;
}

static znear_status grow(directory *directory, size_t count) {
    if (count > MAX_POINTS) return FAIL(ZNEAR_ELIMIT, "an index holds at most %zu points", MAX_POINTS);
    directory_entry *old = directory->entries;
    size_t old_capacity = directory->capacity;
    size_t capacity = MAX(count + count / 2, old_capacity + old_capacity / 2) + 16;
    directory_entry *entries = allocate_large(capacity * sizeof *entries);
    if (entries == NULL) return FAIL_MEMORY();
    directory->entries = memset(entries, 0, capacity * sizeof *entries);
    directory->capacity = capacity;
    directory->count = 0;
    for (size_t at = 0; at < old_capacity; at++)
        if (old[at].leaf != 0) directory_add(directory, old[at].hash, old[at].leaf);
    free(old);
    return ZNEAR_OK;
}

znear_status directory_reserve(directory *directory, size_t more_ids) {
    size_t count = directory->count + more_ids;
    if (UNLIKELY(count >= directory->capacity / 4 * 3)) TRY(grow(directory, count));
    return buffer_reserve(&directory->leaves, (size_t)directory->last_number + 1 + NEW_LEAVES_PER_CHANGE,
                          sizeof(leaf_slot));
}

void directory_add_leaf(directory *directory, block *leaf) {
    if (directory->free_number == 0) {
        leaf->number = ++directory->last_number;
    } else {
        leaf->number = directory->free_number;
        directory->free_number = directory_leaves(directory)[leaf->number].next_free;
    }
    directory_set_leaf(directory, leaf);
}

static void free_number(directory *directory, uint32_t number) {
    directory_leaves(directory)[number].next_free = directory->free_number;
    directory->free_number = number;
}

void directory_remove_leaf(directory *directory, const block *leaf) {
    free_number(directory, leaf->number);
}

/* Two ids with one hash in one leaf have equal entries, so either will do. */
static size_t entry_of(const directory *directory, uint64_t hash, uint32_t leaf) {
    size_t at = directory_home(directory, hash);
    while (directory->entries[at].hash != (uint32_t)hash || directory->entries[at].leaf != leaf)
        at = after(directory, at);
    return at;
}

void directory_move(directory *directory, uint64_t hash, uint32_t from, uint32_t to) {
    directory->entries[entry_of(directory, hash, from)].leaf = to;
}

void directory_remove(directory *directory, uint64_t hash, uint32_t leaf) {
    directory_entry *entries = directory->entries;
    size_t hole = entry_of(directory, hash, leaf);
    /* Later entries close the gap unless their home lies past it; unsigned differences measure round the end. */
    for (size_t at = after(directory, hole); entries[at].leaf != 0; at = after(directory, at)) {
        if (at - directory_home(directory, entries[at].hash) < at - hole) continue;
        entries[hole] = entries[at];
        hole = at;
    }
    entries[hole] = (directory_entry){0};
    directory->count--;
}

const directory_entry *directory_guess(const directory *directory, uint64_t hash) {
    const directory_entry *entry = &directory->entries[probe_from(directory, directory_home(directory, hash), hash)];
    return entry->leaf != 0 ? entry : NULL;
}

point_ref directory_find(const directory *directory, const schema *schema, int dims, const sought_text *id) {
    for (size_t at = directory_home(directory, id->hash);; at = after(directory, at)) {
        at = probe_from(directory, at, id->hash);
        if (directory->entries[at].leaf == 0) return NULL;
        const block *leaf = directory_leaves(directory)[directory->entries[at].leaf].leaf;
        const page *page = leaf_page(leaf, dims);
        for (int slot = 0; slot < leaf->count; slot++)
            if (id_matches(schema, *page_id(page, schema->width, slot), id)) return ref_of(page, slot);
    }
}

static void register_below(directory *directory, const schema *schema, int dims, block *below) {
    if (below->lane == 0) directory_set_leaf(directory, below);
    for (int i = 0; i < below->count; i++) {
        if (below->lane > 0)
            register_below(directory, schema, dims, links_of(below, dims)->child[i]);
        else
            directory_add(directory, id_hash(schema, *page_id(leaf_page(below, dims), schema->width, i)),
                          below->number);
    }
}

void directory_rebuild(directory *directory, const schema *schema, int dims, block *root) {
    memset(directory->entries, 0, directory->capacity * sizeof *directory->entries);
    memset(directory->leaves.data, 0, directory->leaves.capacity);
    directory->count = directory->free_number = 0;
    register_below(directory, schema, dims, root);
    for (uint32_t number = 1; number <= directory->last_number; number++)
        if (directory_leaves(directory)[number].leaf == NULL) free_number(directory, number);
}
