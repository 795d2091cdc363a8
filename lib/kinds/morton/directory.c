#include "kinds/morton/directory.h"

void directory_destroy(directory *directory) {
    free(directory->ids.entries);
    free(directory->leaves.data);
}

size_t directory_bytes(const directory *directory) {
    return id_table_bytes(&directory->ids) + directory->leaves.capacity;
}

znear_status directory_reserve(directory *directory, size_t more_ids) {
    TRY(id_table_reserve(&directory->ids, more_ids));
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

point_ref directory_find(const directory *directory, const schema *schema, int dims, const sought_text *id) {
    for (size_t at = id_table_home(&directory->ids, id->hash);;) {
        uint32_t number = id_table_next(&directory->ids, id->hash, &at);
        if (number == 0) return NULL;
        const block *leaf = directory_leaves(directory)[number].leaf;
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
            id_table_add(&directory->ids, id_hash(schema, *page_id(leaf_page(below, dims), schema->width, i)),
                         below->number);
    }
}

void directory_rebuild(directory *directory, const schema *schema, int dims, block *root) {
    id_table_clear(&directory->ids);
    memset(directory->leaves.data, 0, directory->leaves.capacity);
    directory->free_number = 0;
    register_below(directory, schema, dims, root);
    for (uint32_t number = 1; number <= directory->last_number; number++)
        if (directory_leaves(directory)[number].leaf == NULL) free_number(directory, number);
}
