#include "kinds/morton/list/prefetch.h"

#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"

/* A row whose id may be stored. */
typedef struct id_lookup {
    pending_row *row;
    uint32_t *place; /* its entry in the id table */
    const block *leaf;
} id_lookup;

/* Rows whose destination is not known yet. */
typedef struct arrivals {
    int count;
    pending_row *rows[MOST_PENDING];
} arrivals;

INLINE void add_arrival(arrivals *arriving, pending_row *row) {
    arriving->rows[arriving->count] = row;
    arriving->count += row->point != NULL;
}

INLINE void find_positions(int dims, const list *list, pending_row *rows, int count) {
    const schema *schema = list->format.schema;
    double points[MOST_PENDING * MAX_DIMS], keys[MOST_PENDING * MAX_DIMS];
    ptrdiff_t given = 0;
    for (int i = 0; i < count; i++)
        if (rows[i].point != NULL) copy_words(points + given++ * schema->width, rows[i].point, schema->width);
    space_keys(list->format.space, points, (size_t)schema->width, (int)given, keys);
    given = 0;
    for (pending_row *row = rows; row != rows + count; row++) {
        row->has_position = row->point != NULL;
        row->position.tie = schema->text_ids ? row->id.hash : (uint64_t)row->id.fingerprint;
        if (row->has_position) copy_words(row->position.key, keys + given++ * dims, dims);
    }
}

/* The header and the codes of a leaf of the usual size. */
INLINE void prefetch_front(int dims, const block *leaf) {
    prefetch_bytes(leaf, leaf_columns_offset(dims, LEAF_SIZE * 3 / 4));
}

INLINE void prefetch_row(const list *list, const block *leaf, int slot) {
    const page *page = leaf_page(leaf);
    prefetch(page_point(page, list->format.schema->width, slot));
    prefetch(page_id(page, list->format.schema->width, slot));
}

/* All that lies between the codes and the first row. */
INLINE void prefetch_columns(int dims, const block *leaf) {
    size_t start = (leaf_columns_offset(dims, leaf->room) - 1) / CACHE_LINE * CACHE_LINE;
    prefetch_bytes((const char *)leaf + start, MIN(leaf->page_offset - start, 16 * (size_t)CACHE_LINE));
}

INLINE void prefetch_boxes(int dims, const block *node) {
    prefetch_bytes(node, (size_t)((char *)links_of(node, dims) - (char *)node) + sizeof(block *) * NODE_SIZE);
}

/* The node's header and labels have come. */
INLINE void prefetch_summaries(int dims, const block *node, int entry, const column_list *columns) {
    summaries all = node_summaries(node, dims);
    if (all.expiry.soonest != NULL) {
        prefetch(&all.expiry.soonest[entry]);
        prefetch(&all.expiry.latest[entry]);
    }
    for (int i = 0; i < MIN(columns != NULL ? columns->count : all.count, 4); i++) {
        int place = columns != NULL ? summaries_find(&all, columns->numbers[i]) : i;
        if (place < 0) continue;
        summary_group group = summaries_group(&all, place);
        prefetch(&group.min[entry]);
        prefetch(&group.max[entry]);
        prefetch(&group.bloom[entry]);
        prefetch(&group.sum[entry]);
        if (columns == NULL) prefetch(&group.count[entry]);
    }
}

/* Puts the entry's slot right. Returns false if the id is not in the leaf after all. */
INLINE bool confirm(const list *list, const id_lookup *found) {
    const list_format *format = &list->format;
    cell fingerprint_bits =
        format->schema->text_ids && cell_is_long(found->row->id.fingerprint) ? -(INT64_C(1) << ADDRESS_BITS) : -1;
    for (int slot = 0; slot < found->leaf->count; slot++) {
        if ((leaf_id(format, found->leaf, slot) & fingerprint_bits) != found->row->id.fingerprint) continue;
        *found->place = place_of(found->leaf, slot);
        return true;
    }
    return false;
}

INLINE bool slot_is_right(const list *list, const id_lookup *found) {
    int slot = place_slot(*found->place);
    if (slot >= found->leaf->count) return false;
    cell id = leaf_id(&list->format, found->leaf, slot);
    return (list->format.schema->text_ids ? cell_text_fingerprint(id) : id) == found->row->id.fingerprint;
}

/* What a stored point's write reads beside its leaf. */
INLINE void prefetch_for_stored(int dims, const list *list, const id_lookup *found) {
    const pending_row *row = found->row;
    const block *parent = lanes_parent(&list->lanes, found->leaf);
    if (list->format.schema->text_ids)
        prefetch_text(leaf_id(&list->format, found->leaf, place_slot(*found->place)), row->id.text.size);
    if (list->root->group_count > 0 || list->root->expiring) {
        prefetch(parent);
        prefetch(links_of(parent, dims) + 1);
    }
    if (!row->removes) return;
    prefetch(parent);
    prefetch_bytes(links_of(parent, dims), offsetof(node_links, ids));
    prefetch_row(list, found->leaf, found->leaf->count - 1);
}

/* Follows the id table to the stored points. Returns how many there are; the other rows join `arriving`. */
INLINE int look_up(int dims, list *list, pending_row *rows, int count, id_lookup *stored, arrivals *arriving) {
    int found = 0;
    for (pending_row *row = rows; row != rows + count; row++) {
        id_probe probe = id_table_probe(list->ids, row->id.hash);
        uint32_t *place = id_probe_next(list->ids, &probe);
        if (place == NULL) {
            add_arrival(arriving, row);
            continue;
        }
        prefetch(lanes_at(&list->lanes, *place >> SLOT_BITS));
        stored[found++] = (id_lookup){row, place};
    }
    for (id_lookup *each = stored; each != stored + found; each++) {
        const block_links *links = lanes_at(&list->lanes, *each->place >> SLOT_BITS);
        each->leaf = links->block;
        prefetch_front(dims, each->leaf);
        prefetch(lanes_at(&list->lanes, links->parent));
    }
    for (id_lookup *each = stored; each != stored + found; each++) {
        prefetch_row(list, each->leaf, place_slot(*each->place));
        prefetch_columns(dims, each->leaf);
    }

    id_lookup doubtful[MOST_PENDING];
    int doubts = 0, confirmed = 0;
    for (id_lookup *each = stored; each != stored + found; each++) {
        if (slot_is_right(list, each)) {
            prefetch_for_stored(dims, list, each);
            stored[confirmed++] = *each;
        } else {
            prefetch_bytes(leaf_page(each->leaf), each->leaf->count * row_bytes(list->format.schema->width));
            doubtful[doubts++] = *each;
        }
    }
    for (id_lookup *each = doubtful; each != doubtful + doubts; each++) {
        if (confirm(list, each)) {
            prefetch_for_stored(dims, list, each);
            stored[confirmed++] = *each;
        } else {
            add_arrival(arriving, each->row);
        }
    }
    return confirmed;
}

/* Sorts out the points that leave their leaves. Those that no neighbour takes join `arriving`. */
INLINE void follow_moves(int dims, const list *list, const id_lookup *stored, int count, arrivals *arriving,
                         arrivals *placed) {
    const id_lookup *leaving[MOST_PENDING];
    int leavers = 0;
    for (const id_lookup *each = stored; each != stored + count; each++) {
        const position *to = &each->row->position;
        if (!each->row->has_position || box_holds(each->leaf, dims, to->key, to->key)) continue;
        const block_links *links = lanes_of(&list->lanes, each->leaf);
        const block *parent = lanes_at(&list->lanes, links->parent)->block;
        if (leaf_covers(dims, &list->format, each->leaf, to)) {
            prefetch_boxes(dims, parent);
            continue;
        }
        prefetch_bytes(links_of(parent, dims), offsetof(node_links, ids));
        prefetch_row(list, each->leaf, each->leaf->count - 1);
        prefetch_bytes(lanes_at(&list->lanes, links->next)->block, block_header_bytes(dims));
        prefetch_bytes(lanes_at(&list->lanes, links->previous)->block, block_header_bytes(dims));
        leaving[leavers++] = each;
    }
    for (int i = 0; i < leavers; i++) {
        pending_row *row = leaving[i]->row;
        const block_links *links = lanes_of(&list->lanes, leaving[i]->leaf);
        const uint32_t neighbours[] = {links->next, links->previous};
        for (size_t side = 0; side < COUNT_OF(neighbours); side++) {
            const block *leaf = lanes_at(&list->lanes, neighbours[side])->block;
            if (leaf != NULL && leaf_covers(dims, &list->format, leaf, &row->position)) row->leaf = neighbours[side];
        }
        add_arrival(row->leaf != 0 ? placed : arriving, row);
    }
}

INLINE void descend_together(const list *list, const arrivals *arriving, arrivals *placed) {
    const position *positions[MOST_PENDING];
    path_end ends[MOST_PENDING];
    for (int i = 0; i < arriving->count; i++) positions[i] = &arriving->rows[i]->position;
    list->format.list_kernels->descend_many(list->format.dims, list->root, positions, arriving->count, ends);
    for (int i = 0; i < arriving->count; i++) {
        arriving->rows[i]->leaf = ends[i].leaf->number;
        prefetch(lanes_of(&list->lanes, ends[i].leaf));
        add_arrival(placed, arriving->rows[i]);
    }
}

INLINE void prefetch_for_arrival(int dims, const list *list, const pending_row *row) {
    const block_links *links = lanes_at(&list->lanes, row->leaf);
    const block *leaf = links->block, *parent = lanes_at(&list->lanes, links->parent)->block;
    if (leaf->count == leaf->room) {
        prefetch_bytes(leaf, leaf->page_offset + leaf->count * row_bytes(list->format.schema->width));
    } else {
        prefetch_bytes(leaf, MIN(leaf->page_offset, 16 * CACHE_LINE));
        prefetch_row(list, leaf, leaf->count);
    }
    prefetch_bytes(links_of(parent, dims)->size, sizeof(node_links) - offsetof(node_links, size) + 1);
    if (leaf->count == LEAF_SIZE || !box_holds(leaf, dims, row->position.key, row->position.key))
        prefetch_boxes(dims, parent);
}

INLINE void prefetch_dims(int dims, list *list, pending_row *rows, int count) {
    id_lookup stored[MOST_PENDING];
    arrivals arriving, placed;
    arriving.count = placed.count = 0;
    for (int i = 0; i < count; i++) id_table_prefetch(list->ids, rows[i].id.hash);
    find_positions(dims, list, rows, count);
    int stored_count = look_up(dims, list, rows, count, stored, &arriving);
    follow_moves(dims, list, stored, stored_count, &arriving, &placed);
    if (arriving.count > 0) descend_together(list, &arriving, &placed);
    for (int i = 0; i < placed.count; i++) prefetch_for_arrival(dims, list, placed.rows[i]);
    if (list->root->group_count == 0 && !list->root->expiring) return;

    for (const id_lookup *each = stored; each != stored + stored_count; each++) {
        const column_list *columns = each->row->leaf == 0 ? each->row->columns : NULL;
        prefetch_summaries(dims, lanes_parent(&list->lanes, each->leaf), lanes_of(&list->lanes, each->leaf)->entry,
                           columns);
    }
    for (int i = 0; i < placed.count; i++) {
        const block_links *links = lanes_at(&list->lanes, placed.rows[i]->leaf);
        prefetch_summaries(dims, lanes_at(&list->lanes, links->parent)->block, links->entry, NULL);
    }
}

/* A row alone has no others to overlap with. If it is likely to be new, its descent overlaps the search for its id. */
INLINE void prefetch_lone_insert(int dims, const list *list, pending_row *row) {
    path path;
    id_table_prefetch(list->ids, row->id.hash);
    find_positions(dims, list, row, 1);
    list->format.list_kernels->descend(dims, list->root, &row->position, &path);
    row->leaf = links_of(path.nodes[path.depth - 1], dims)->number[path.entries[path.depth - 1]];
    prefetch(lanes_at(&list->lanes, row->leaf));
    prefetch_bytes(path.leaf, MIN(leaf_bytes_about(&list->format, LEAF_SIZE), 16 * (size_t)CACHE_LINE));
}

void list_prefetch(list *list, pending_row *rows, int count) {
    if (count == 1) {
        if (list->inserting && rows->point != NULL) WITH_DIMS(list->format.dims, prefetch_lone_insert, list, rows);
        return;
    }
    WITH_DIMS(list->format.dims, prefetch_dims, list, rows, count);
}
