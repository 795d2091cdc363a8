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

/* All that id_table_add_at() needs of an id. */
typedef struct hashed_id {
    id_bucket *home;
    uint32_t place;
    uint8_t tag;
} hashed_id;

/* Also starts fetching their buckets. Returns the new end. */
INLINE hashed_id *list_ids(const list *list, const block *leaf, hashed_id *restrict end) {
    const id_table table = *list->ids;
    const schema schema = *list->format.schema;
    const page *page = leaf_page(leaf);
    uint32_t first_place = place_of(leaf, 0);
    for (int slot = 0, count = leaf->count; slot < count; slot++, end++) {
        uint64_t hash = id_hash(&schema, *page_id(page, schema.width, slot));
        *end = (hashed_id){id_table_home(&table, hash), first_place + (uint32_t)slot, id_tag(hash)};
        prefetch(end->home);
    }
    return end;
}

/* Each step asks for the memory that the next reads: a leaf, the text of its ids, their buckets. */
void id_map_add_leaves(const list *list, block *const *leaves, size_t count) {
    enum { LEAVES_AHEAD = 2, AT_ONCE = 256 };

    hashed_id ids[AT_ONCE + LEAF_SIZE], *end = ids;
    id_table table = *list->ids; /* A copy can stay in registers. */
    for (size_t i = 0; i < count; i++) {
        prefetch_bytes(leaves[MIN(i + LEAVES_AHEAD, count - 1)], 16 * (size_t)CACHE_LINE);
        prefetch_text_ids(&list->format, leaves[MIN(i + 1, count - 1)], 0);
        end = list_ids(list, leaves[i], end);
        if (end < ids + AT_ONCE && i + 1 < count) continue;
        for (const hashed_id *id = ids; id != end; id++) id_table_add_at(&table, id->home, id->tag, id->place);
        end = ids;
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
    const id_table table = *list->ids;
    const schema schema = *list->format.schema;
    const page *page = leaf_page(leaf);
    for (int slot = first, count = leaf->count; slot < count; slot++) {
        hashes[slot] = id_hash(&schema, *page_id(page, schema.width, slot));
        prefetch(id_table_home(&table, hashes[slot]));
    }
}

void id_map_redirect(list *list, const block *leaf, int first, const uint64_t *hashes, uint32_t from) {
    if (list->ids == NULL) return;
    const id_table table = *list->ids;
    uint32_t first_place = place_of(leaf, 0);
    for (int slot = first, count = leaf->count; slot < count; slot++)
        *id_table_entry(&table, hashes[slot], from << SLOT_BITS, SLOT_BITS) = first_place + (uint32_t)slot;
}
