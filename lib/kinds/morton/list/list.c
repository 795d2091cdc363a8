/* Changes to single points. */
#include "kinds/morton/list/list.h"

#include "kinds/morton/list/append.h"
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/node.h"
#include "kinds/morton/list/ownership.h"
#include "kinds/morton/list/propagate.h"
#include "kinds/morton/list/split_merge.h"

/* A full leaf is copied with room for LEAF_GROWTH more points, and one with more than LEAF_SLACK to spare is trimmed.
 */
enum { LEAF_GROWTH = 3, LEAF_SLACK = 8 };

static size_t largest_leaf(const list *list, int field_count) {
    column_sizes columns = {(field_count + 1) * sizeof(column), (field_count + 1) * sizeof(cell)};
    return leaf_bytes(&list->format, columns, LEAF_SIZE);
}

static size_t largest_node(const list *list, int field_count) {
    return node_bytes(list->format.dims, field_count, true, NODE_SIZE);
}

void list_work_out_cost(list *list, int field_count) {
    /* A move may copy a leaf and both its neighbours where it leaves, and join two. Where it lands it may split a leaf
     * and then open a gap. In each lane it may copy the nodes above those, join two, split one twice, give each half a
     * parent or more room in one, and add a summary of each column. */
    list->cost_lane = list->root != NULL ? list->root->lane : 0;
    list->cost_field_count = field_count;
    list->change_cost = 10 * pool_cost(largest_leaf(list, field_count)) +
                        14 * ((size_t)list->cost_lane + 1) * pool_cost(largest_node(list, field_count));
}

/* A move touches two leaves and the nodes above them, of which the upper ones are shared by all rows. */
size_t list_row_bytes(const list *list, int field_count) {
    return 2 * largest_leaf(list, field_count) + 4 * largest_node(list, field_count);
}

znear_status list_init(list *list, const space *space, const schema *schema, cow_arena *arena, id_table *ids) {
    *list =
        (struct list){.owner = {list_note_moved}, .format = list_format_for(space, schema), .arena = arena, .ids = ids};
    list->owner_number = cow_add_owner(arena, &list->owner);
    const list_format *format = &list->format;
    size_t cost = pool_cost(leaf_bytes(format, (column_sizes){0}, 1)) + pool_cost(bare_node_bytes(format->dims));
    TRY(lanes_reserve(&list->lanes, 2));
    TRY(cow_reserve(arena, (arena_cost){.blocks = cost}));

    column_draft none;
    column_draft_init(&none);
    block *leaf = leaf_new(format, arena, list->owner_number, &none, 1);
    leaf->height = ABOVE_ALL_HEIGHTS;
    lanes_number(&list->lanes, leaf);
    list->root = node_new(format, arena, list->owner_number, 1, &(child_run){.count = 1, .blocks = {leaf}});
    lanes_number(&list->lanes, list->root);
    lanes_rebuild(&list->lanes, format->dims, list->root);
    return ZNEAR_OK;
}

void list_destroy(list *list) {
    znear_free(list->lanes.table.data);
}

/* ---- Within a leaf ---- */

/* The leaf, owned, with room for `count` points and for the record's values. */
INLINE block *prepare_leaf(list *list, block *leaf, int count, const record *incoming) {
    bool cramped = count > leaf->room;
    if (!cramped && page_takes(leaf_page(leaf), incoming)) return list_own(list, leaf);
    int room = cramped ? MIN(count + LEAF_GROWTH, LEAF_SIZE) : leaf->room;
    return list_replace_block(list, leaf, leaf_copy(&list->format, list->arena, leaf, room, incoming));
}

/* Sets or unsets a value that the leaf takes, in a column that it has. */
INLINE void write_value(list *list, block *leaf, column *target, int slot, value incoming) {
    page *page = leaf_page(leaf);
    bool present = incoming.type != ZNEAR_NULL;
    if (present != column_has_slot(target, slot)) {
        SAVE(list, leaf, target->present);
        target->present ^= 1U << slot;
    }
    if (!present) return;
    cow_save(list->arena, &leaf->object, column_cells(page, target) + (slot << target->size_log), sizeof(cell));
    column_set(page, target, slot, cell_as(target->type, incoming.type, incoming.cell));
}

/* Whether a leaf's points are coincident, and if so their least id. */
typedef struct coincidence {
    bool holds;
    cell least;
} coincidence;

INLINE coincidence coincidence_of(const list *list, const block *leaf) {
    bool holds = UNLIKELY(leaf->least != NOT_COINCIDENT);
    return (coincidence){holds, holds ? leaf_id(&list->format, leaf, leaf->least) : 0};
}

/* After a point has come, gone or moved. */
static void note_coincidence(list *list, block *leaf, coincidence before, bool moved) {
    leaf_find_least(&list->format, leaf);
    coincidence after = coincidence_of(list, leaf);
    if (after.holds != before.holds || after.least != before.least || moved) propagate_least(list, leaf);
}

/* ---- Inserting ---- */

INLINE void append(int dims, list *list, block *leaf, const record *whole, const position *at) {
    const list_format *format = &list->format;
    leaf = prepare_leaf(list, leaf, leaf->count + 1, whole);
    coincidence before = coincidence_of(list, leaf);
    int slot = append_row(dims, list, leaf, whole->point, whole->id, at->key);
    if (UNLIKELY(before.holds || slot == 0)) note_coincidence(list, leaf, before, false);

    bool expires = false;
    for (const value *each = whole->values; each != whole->values + whole->count; each++) {
        column *target = page_column(leaf_page(leaf), each->column);
        write_value(list, leaf, target, slot, *each);
        propagate_value(list, leaf, (value){0}, column_value(leaf_page(leaf), target, slot));
        expires |= each->column == EXPIRY_COLUMN;
    }
    if (!expires && list->root->expiring) propagate_expiry(list, leaf, NO_EXPIRY);
    if (list->ids == NULL) return;
    uint64_t hash = whole->pending != NULL ? whole->pending->id.hash : id_hash(format->schema, whole->id);
    id_table_add(list->ids, hash, place_of(leaf, slot));
}

/* The leaf with this number, if there is one and its cell holds the position. */
INLINE block *leaf_if_covering(int dims, const list *list, uint32_t number, const position *at) {
    block *found = lanes_at(&list->lanes, number)->block;
    return found != NULL && found->lane == 0 && leaf_covers(dims, &list->format, found, at) ? found : NULL;
}

static block *seek_or_open_leaf(list *list, const position *at, const record *incoming) {
    path path;
    difference gap;
    if (list_seek(&list->format, list->root, at, &path, &gap)) return path.leaf;
    return list_open_gap(list, path.leaf, gap, at, incoming);
}

INLINE void insert(int dims, list *list, const record *whole, const position *at, uint32_t likely_leaf) {
    block *leaf = leaf_if_covering(dims, list, likely_leaf, at);
    if (leaf == NULL) leaf = seek_or_open_leaf(list, at, whole);
    if (UNLIKELY(leaf->count == LEAF_SIZE)) leaf = list_split_leaf(list, leaf, at);
    if (UNLIKELY(leaf == NULL)) leaf = seek_or_open_leaf(list, at, whole);
    append(dims, list, leaf, whole, at);
}

void list_insert(list *list, const record *whole, const position *at, uint32_t likely_leaf) {
    WITH_DIMS(list->format.dims, insert, list, whole, at, likely_leaf);
}

/* ---- Removing ---- */

/* Rows have no order within a leaf, so the last one fills the hole. */
INLINE void fill_hole(int dims, list *list, block *leaf, int slot) {
    page *page = leaf_page(leaf);
    int width = list->format.schema->width, last = leaf->count - 1;
    assert(slot <= last && !cow_is_visible(list->arena, &leaf->object));
    SAVE(list, leaf, leaf->count);
    list->removed_in = list->arena->old_below;
    leaf->count--;
    if (slot != last) {
        save_row(list, leaf, width, slot);
        copy_words(page_point(page, width, slot), page_point(page, width, last), width + 1);
    }
    for (int axis = 0; axis < dims; axis++) leaf_codes(leaf, dims, axis)[slot] = leaf_codes(leaf, dims, axis)[last];
    for (column *each = page_columns(page), *end = each + page_column_count(page); each != end; each++) {
        write_value(list, leaf, each, slot, column_has_slot(each, last) ? column_value(page, each, last) : (value){0});
        write_value(list, leaf, each, last, (value){0});
    }
}

INLINE void remove_dims(int dims, list *list, point_ref old) {
    const list_format *format = &list->format;
    int slot = ref_slot(old);
    block *leaf = list_own(list, ref_leaf(old, dims));
    if (list->ids != NULL) {
        uint64_t hash = id_hash(format->schema, leaf_id(format, leaf, slot));
        id_table_remove(list->ids, hash, id_table_entry(list->ids, hash, place_of(leaf, slot), SLOT_BITS));
    }
    value values[MAX_COLUMNS];
    int value_count = ref_read_values(leaf_ref(leaf, slot), values);
    coincidence before = coincidence_of(list, leaf);
    fill_hole(dims, list, leaf, slot);
    if (UNLIKELY(before.holds)) note_coincidence(list, leaf, before, false);
    propagate_removal(dims, list, leaf);
    for (const value *each = values; each != values + value_count; each++)
        if (each->column != EXPIRY_COLUMN) propagate_field(list, leaf, *each, (value){.column = each->column});
    if (list_merge(list, leaf, MERGED_BY_REMOVAL)) return;

    if (UNLIKELY(leaf->room > leaf->count + LEAF_SLACK))
        leaf = list_replace_block(list, leaf, leaf_copy(format, list->arena, leaf, MAX(leaf->count, 1), NULL));
    list_add_wear(list, leaf, leaf->count > 0 ? WEAR_OF_REMOVAL : WORN_OUT);
}

void list_remove(list *list, point_ref old) {
    WITH_DIMS(list->format.dims, remove_dims, list, old);
}

/* ---- Changing ---- */

INLINE void change_values(list *list, block *leaf, int slot, const record *change) {
    page *page = leaf_page(leaf);
    for (const value *each = change->values; each != change->values + change->count; each++) {
        column *target = page_column(page, each->column);
        value was = column_has_slot(target, slot) ? column_value(page, target, slot) : (value){.column = each->column};
        if (was.type == each->type && (was.type == ZNEAR_NULL || was.cell == each->cell)) continue;
        write_value(list, leaf, target, slot, *each);
        propagate_value(list, leaf, was, *each);
    }
}

/* Most moves that leave a leaf end in the next or the previous one. */
static void move_out(list *list, point_ref old, const record *change, const position *at, uint32_t likely_leaf) {
    int dims = list->format.dims;
    const block_links *links = lanes_of(&list->lanes, ref_leaf(old, dims));
    if (likely_leaf == 0)
        likely_leaf = leaf_if_covering(dims, list, links->next, at) != NULL ? links->next : links->previous;
    record whole;
    record_apply(list->format.schema, old, change, &whole);
    list_remove(list, old);
    list_insert(list, &whole, at, likely_leaf);
}

INLINE void change_dims(int dims, list *list, point_ref old, const record *change, const position *at,
                        uint32_t likely_leaf) {
    const list_format *format = &list->format;
    int width = format->schema->width, slot = ref_slot(old), wear = WEAR_IN_PLACE;
    block *leaf = ref_leaf(old, dims);
    if (at != NULL && UNLIKELY(!leaf_covers(dims, format, leaf, at)))
        return move_out(list, old, change, at, likely_leaf);

    leaf = prepare_leaf(list, leaf, leaf->count, change);
    if (at != NULL) {
        coincidence before = coincidence_of(list, leaf);
        save_row(list, leaf, width, slot);
        copy_words(page_point(leaf_page(leaf), width, slot), change->point, width);
        axis_set changed = leaf_set_key(dims, format, leaf, slot, at->key);
        if (changed != 0) {
            propagate_box(list, leaf, changed);
            wear = WEAR_OF_GROWTH;
        }
        if (UNLIKELY(before.holds)) note_coincidence(list, leaf, before, true);
    }
    change_values(list, leaf, slot, change);
    list_add_wear(list, leaf, wear);
}

void list_change(list *list, point_ref old, const record *change, const position *at, uint32_t likely_leaf) {
    WITH_DIMS(list->format.dims, change_dims, list, old, change, at, likely_leaf);
}

void list_update(list *list, const double *was, const double *is, cell id) {
    const list_format *format = &list->format;
    uint64_t tie = id_tie(format->schema, id);
    point_ref stale = was != NULL ? list_find(format, list->root, was, tie) : NULL;
    if (is == NULL) return list_remove(list, stale);
    record bare;
    position at;
    bare.id = id;
    bare.pending = NULL;
    bare.count = 0;
    copy_words(bare.point, is, format->schema->width);
    position_of(format, is, tie, &at);
    if (stale != NULL)
        list_change(list, stale, &bare, &at, 0);
    else
        list_insert(list, &bare, &at, 0);
}
