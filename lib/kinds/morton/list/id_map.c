#include "kinds/morton/list/id_map.h"

point_ref id_map_find(const list *list, const id_key *id) {
    const list_format *format = &list->format;
    id_probe probe = id_table_probe(list->ids, id->hash);
    for (const uint32_t *place; (place = id_probe_next(list->ids, &probe)) != NULL;) {
        const block *leaf = place_leaf(list, *place);
        int likely = place_slot(*place);
        if (likely < leaf->count && id_matches(format->schema, leaf_id(format, leaf, likely), id))
            return leaf_ref(leaf, likely);
        for (int slot = 0; slot < leaf->count; slot++)
            if (id_matches(format->schema, leaf_id(format, leaf, slot), id)) return leaf_ref(leaf, slot);
    }
    return NULL;
}

void id_map_prefetch_ids(const list *list, const id_key *ids, int count) {
    const list_format *format = &list->format;
    uint32_t places[MOST_PENDING];
    int found = 0;
    for (int i = 0; i < count; i++) id_table_prefetch(list->ids, ids[i].hash);
    for (int i = 0; i < count; i++) {
        id_probe probe = id_table_probe(list->ids, ids[i].hash);
        const uint32_t *place = id_probe_next(list->ids, &probe);
        if (place == NULL) continue;
        places[found++] = *place;
        prefetch(lanes_at(&list->lanes, *place >> SLOT_BITS));
    }
    for (int i = 0; i < found; i++) prefetch_bytes(place_leaf(list, places[i]), block_header_bytes(format->dims));
    for (int i = 0; i < found; i++) {
        const block *leaf = place_leaf(list, places[i]);
        size_t columns = (leaf_columns_offset(format->dims, leaf->room) - 1) / CACHE_LINE * CACHE_LINE;
        prefetch(page_id(leaf_page(leaf), format->schema->width, place_slot(places[i])));
        prefetch_bytes((const char *)leaf + columns, MIN(leaf->page_offset - columns, 8 * (size_t)CACHE_LINE));
    }
    for (int i = 0; format->schema->text_ids && i < found; i++) {
        const block *leaf = place_leaf(list, places[i]);
        if (place_slot(places[i]) < leaf->count)
            prefetch_text(leaf_id(format, leaf, place_slot(places[i])), ids->text.size);
    }
}

znear_status id_map_reserve(list *list, size_t more_ids) {
    if (list->ids->buckets != NULL && id_table_spare(list->ids) >= more_ids) return ZNEAR_OK;
    TRY(id_table_replace(list->ids, more_ids));
    id_map_fill(list);
    return ZNEAR_OK;
}

static void prefetch_text_ids(const list_format *format, const block *leaf, int first) {
    for (int slot = first; format->schema->text_ids && slot < leaf->count; slot++)
        prefetch(cell_long_text(leaf_id(format, leaf, slot)));
}

/* Also starts fetching their buckets. */
INLINE void hash_ids(const list *list, const block *leaf, int first, uint64_t *restrict hashes) {
    const id_table table = *list->ids;
    const schema schema = *list->format.schema;
    const page *page = leaf_page(leaf);
    for (int slot = first, count = leaf->count; slot < count; slot++) {
        hashes[slot] = id_hash(&schema, *page_id(page, schema.width, slot));
        prefetch(id_table_home(&table, hashes[slot]));
    }
}

/* Leaves go through four steps, staggered, so that each finds the memory that the one before asked for. */
void id_map_add_leaves(const list *list, block *const *leaves, size_t count) {
    enum { FETCH, FETCH_TEXT, HASH, ADD = HASH + 2, IN_FLIGHT = 4 };

    uint64_t hashes[IN_FLIGHT][LEAF_SIZE];
    id_table table = *list->ids; /* A copy can stay in registers. */
    for (size_t turn = 0; turn < count + ADD; turn++) {
        if (turn - FETCH < count) prefetch_bytes(leaves[turn - FETCH], 16 * (size_t)CACHE_LINE);
        if (turn - FETCH_TEXT < count) prefetch_text_ids(&list->format, leaves[turn - FETCH_TEXT], 0);
        if (turn - HASH < count) hash_ids(list, leaves[turn - HASH], 0, hashes[(turn - HASH) % IN_FLIGHT]);
        if (turn - ADD >= count) continue;
        const uint64_t *ready = hashes[(turn - ADD) % IN_FLIGHT];
        uint32_t first_place = place_of(leaves[turn - ADD], 0);
        for (uint32_t slot = 0, size = leaves[turn - ADD]->count; slot < size; slot++)
            id_table_add(&table, ready[slot], first_place + slot);
    }
    list->ids->count = table.count;
}

void id_map_fill(list *list) {
    enum { AT_ONCE = 512 };

    for (uint32_t next = list->lanes.first[0]; next != 0;) {
        block *leaves[AT_ONCE];
        size_t count = 0;
        for (; next != 0 && count < AT_ONCE; next = lanes_at(&list->lanes, next)->next)
            leaves[count++] = lanes_at(&list->lanes, next)->block;
        id_map_add_leaves(list, leaves, count);
    }
}

void id_map_hash_ids(const list *list, const block *leaf, int first, uint64_t *hashes) {
    if (list->ids == NULL) return;
    prefetch_text_ids(&list->format, leaf, first);
    hash_ids(list, leaf, first, hashes);
}

void id_map_redirect(list *list, const block *leaf, int first, const uint64_t *hashes, uint32_t from) {
    if (list->ids == NULL) return;
    const id_table table = *list->ids;
    uint32_t first_place = place_of(leaf, 0);
    for (int slot = first, count = leaf->count; slot < count; slot++)
        *id_table_entry(&table, hashes[slot], from << SLOT_BITS, SLOT_BITS) = first_place + (uint32_t)slot;
}
