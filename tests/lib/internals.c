#include "lib/internals.h"

#include "index/store.h"
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"
#include "kinds/morton/morton.h"

static list *list_of(znear_index *index) {
    assert_ptr_equal(index->live.store->writer, &morton_writer);
    return &((morton *)index->live.store->impl)->list;
}

list_census census_of(znear_index *index) {
    const list *list = list_of(index);
    return (list_census){list->root->lane, list->lanes.leaf_count, pool_holes(&list->arena->blocks)};
}

uint32_t leaf_holding(znear_index *index, znear_ids id) {
    const list *list = list_of(index);
    id_key key = id_key_of(list->format.schema, id, 0);
    point_ref found = id_map_find(list, &key);
    expect(found != NULL, "no point has the id");
    return ref_leaf(found, list->format.dims)->number;
}

link_addresses links_at(znear_index *index, uint32_t number) {
    block_links *links = lanes_at(&list_of(index)->lanes, number);
    return (link_addresses){&links->previous, &links->next, &links->parent};
}

uint32_t *lane_start(znear_index *index, int lane) {
    return &list_of(index)->lanes.first[lane];
}

const buffer *drop_undo_log(znear_index *index) {
    cow_arena *arena = &index->live.store->context.arena;
    free(arena->undo.data);
    arena->undo = (buffer){0};
    return &arena->undo;
}

const void *store_of(znear_index *index) {
    return index->live.store;
}
