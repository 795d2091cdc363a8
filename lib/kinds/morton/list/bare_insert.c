/* Rows with distinct new ids commute. So a group of them goes through each step together, which overlaps their cache
 * misses, and is then divided by what their leaves need, so that each class runs in a loop whose branches are
 * predictable. Only the rows that need more than an append become records. */
#include "kinds/morton/list/bare_insert.h"

#include "kinds/morton/list/append.h"
#include "kinds/morton/list/id_map.h"

typedef struct inserter {
    list *list;
    int field_count;
    const bare_rows *rows;
    uint64_t hashes[MOST_PENDING]; /* by row */
    position positions[MOST_PENDING];
} inserter;

typedef struct row_list {
    int count;
    uint8_t items[MOST_PENDING + 1];
} row_list;

/* It does not branch. */
INLINE void add_if(row_list *to, int item, bool wanted) {
    to->items[to->count] = (uint8_t)item;
    to->count += wanted;
}

/* What is worth fetching of a leaf before its header has come. */
INLINE size_t usual_leaf_bytes(int dims) {
    return leaf_columns_offset(dims, LEAF_SIZE) + LEAF_SIZE * 3 / 4 * row_bytes(MIN(dims, 3));
}

/* ---- One row ---- */

INLINE void read_row(int dims, inserter *self, int row) {
    const list_format *format = &self->list->format;
    const double *point = self->rows->points + (ptrdiff_t)row * format->schema->width;
    position *at = &self->positions[row];
    self->hashes[row] = hash_number(self->rows->ids[row]);
    prefetch(id_table_home(self->list->ids, self->hashes[row]));
    if (!space_keys_are_points(format->space)) return position_of(format, point, self->rows->ids[row], at);
    at->tie = self->rows->ids[row];
    for (int axis = 0; axis < dims; axis++) at->key[axis] = point[axis] + 0.0;
}

INLINE bool may_be_stored(const inserter *self, int row) {
    return self->rows->ids[row] <= self->rows->highest_id && id_table_may_have(self->list->ids, self->hashes[row]);
}

INLINE id_key id_of_row(const inserter *self, int row) {
    return (id_key){.fingerprint = (cell)self->rows->ids[row], .hash = self->hashes[row]};
}

INLINE bool is_stored(const inserter *self, int row) {
    id_key id = id_of_row(self, row);
    return id_map_find(self->list, &id) != NULL;
}

/* Whether append_row() is all that a point in the leaf's cell needs. Such a leaf's box lies in its cell. */
INLINE bool takes_append(const list *list, const block *leaf) {
    return ((unsigned)leaf->count - 1 < (unsigned)leaf->room - 1) & (leaf->least == NOT_COINCIDENT) &
           (leaf->height >= LOWEST_KEY_HEIGHT) & !cow_is_visible(list->arena, &leaf->object);
}

INLINE void append_bare(int dims, inserter *self, int row, block *leaf) {
    list *list = self->list;
    const double *point = self->rows->points + (ptrdiff_t)row * list->format.schema->width;
    int slot = append_row(dims, list, leaf, point, (cell)self->rows->ids[row], self->positions[row].key);
    id_table_add(list->ids, self->hashes[row], place_of(leaf, slot));
}

/* For any one change, or for a group's appends, which take less. */
INLINE znear_status reserve(const inserter *self) {
    arena_cost cost = {0};
    TRY(list_reserve(self->list, self->field_count, &cost));
    return cow_reserve(self->list->arena, cost);
}

static znear_status insert_as_record(const inserter *self, int row, uint32_t likely_leaf) {
    int width = self->list->format.schema->width;
    record whole;
    whole.id = (cell)self->rows->ids[row];
    whole.pending = NULL;
    whole.count = 0;
    copy_words(whole.point, self->rows->points + (ptrdiff_t)row * width, width);
    TRY(reserve(self));
    list_insert(self->list, &whole, &self->positions[row], likely_leaf);
    return ZNEAR_OK;
}

/* A row alone has no others to overlap with, so its descent overlaps the search for its id. */
INLINE znear_status insert_alone(int dims, inserter *self, uint64_t *inserted) {
    list *list = self->list;
    const position *at = self->positions;
    path path;
    read_row(dims, self, 0);
    id_table_prefetch(list->ids, self->hashes[0]);
    list->format.list_kernels->descend(dims, list->root, at, &path);
    uint32_t number = links_of(path.nodes[path.depth - 1], dims)->number[path.entries[path.depth - 1]];
    prefetch(lanes_at(&list->lanes, number));
    prefetch_bytes(path.leaf, usual_leaf_bytes(dims));
    if (may_be_stored(self, 0) && is_stored(self, 0)) return ZNEAR_OK;
    if (UNLIKELY(id_table_spare(list->ids) == 0)) TRY(id_map_reserve(list, 1));
    if (takes_append(list, path.leaf) && leaf_covers(dims, &list->format, path.leaf, at)) {
        if (list->arena->old_below != 0) TRY(reserve(self));
        append_bare(dims, self, 0, path.leaf);
    } else {
        TRY(insert_as_record(self, 0, number));
    }
    *inserted = 1;
    return ZNEAR_OK;
}

/* ---- A group ---- */

/* Leaves out any row that may repeat an earlier row's id. Returns how many are sure to be new: those come first. */
static int choose_rows(const inserter *self, row_list *chosen) {
    enum { SEEN_BITS = 13 };

    uint64_t seen[(1 << SEEN_BITS) / 64] = {0};
    row_list doubtful;
    chosen->count = doubtful.count = 0;
    for (int row = 0; row < self->rows->count; row++) {
        uint64_t bit = self->hashes[row] >> (64 - SEEN_BITS);
        bool first = (seen[bit / 64] >> bit % 64 & 1) == 0, doubt = may_be_stored(self, row);
        id_table_prefetch_spill(self->list->ids, self->hashes[row]);
        seen[bit / 64] |= UINT64_C(1) << bit % 64;
        add_if(chosen, row, first & !doubt);
        add_if(&doubtful, row, first & doubt);
    }
    int sure = chosen->count;
    for (int i = 0; i < doubtful.count; i++) add_if(chosen, doubtful.items[i], true);
    return sure;
}

/* Fetches the leaves that may have the ids of the rows from `first` on, or with `links`, the way to those leaves. */
static void prefetch_doubtful(const inserter *self, const row_list *chosen, int first, bool links) {
    const list *list = self->list;
    for (int i = first; i < chosen->count; i++) {
        id_probe probe = id_table_probe(list->ids, self->hashes[chosen->items[i]]);
        const uint32_t *place = id_probe_next(list->ids, &probe);
        if (place == NULL) continue;
        if (links)
            prefetch(lanes_at(&list->lanes, *place >> SLOT_BITS));
        else
            prefetch_bytes(place_leaf(list, *place), usual_leaf_bytes(list->format.dims));
    }
}

/* The chosen rows, by what their leaves need. The items are places in `ends`. */
typedef struct sorted_group {
    path_end ends[MOST_PENDING];
    row_list inside;  /* an append within the leaf's box */
    row_list outside; /* an append that may grow the box, if the leaf's cell holds the point */
    row_list others;  /* a copy or a new leaf */
    row_list full;    /* a split */
} sorted_group;

INLINE void descend_together(int dims, const inserter *self, const row_list *chosen, path_end *ends) {
    const position *positions[MOST_PENDING];
    for (int i = 0; i < chosen->count; i++) positions[i] = &self->positions[chosen->items[i]];
    self->list->format.list_kernels->descend_many(dims, self->list->root, positions, chosen->count, ends);
}

/* Lists the first `sure` rows, and starts fetching what an append of any would change. */
INLINE void sort_by_need(int dims, const inserter *self, const row_list *chosen, int sure, sorted_group *group) {
    const list *list = self->list;
    int width = list->format.schema->width;
    group->inside.count = group->outside.count = group->others.count = group->full.count = 0;
    for (int i = 0; i < chosen->count; i++) {
        const block *leaf = group->ends[i].leaf, *parent = group->ends[i].parent;
        axis_set outside = axes_outside(dims, leaf, self->positions[chosen->items[i]].key);
        bool appends = takes_append(list, leaf), full = leaf->count == LEAF_SIZE;
        if (i < sure) {
            add_if(&group->inside, i, appends & (outside == 0));
            add_if(&group->outside, i, appends & (outside != 0));
            add_if(&group->others, i, !appends & !full);
            add_if(&group->full, i, full);
        }
        prefetch_address((uintptr_t)leaf_page(leaf) + leaf->count * row_bytes(width));
        prefetch_address((uintptr_t)leaf_page(leaf) + (leaf->count + 1) * row_bytes(width) - 1);
        prefetch(lanes_of(&list->lanes, leaf));
        prefetch(lanes_of(&list->lanes, parent));
        prefetch(lanes_of(&list->lanes, group->ends[i].grandparent));
        prefetch_totals(dims, parent);
        prefetch_totals(dims, group->ends[i].grandparent);
        const float *sides = node_lows(parent, dims, __builtin_ctzll(outside | UINT64_C(1) << dims));
        prefetch_bytes(outside != 0 ? (const void *)sides : parent, 2 * sizeof(float) * NODE_SIZE);
        prefetch(block_high(parent, dims));
    }
}

/* What a copy or a split reads. */
INLINE void prefetch_whole(int dims, const list *list, const path_end *end) {
    const block *leaf = end->leaf;
    prefetch_bytes(leaf, leaf->page_offset + leaf->count * row_bytes(list->format.schema->width));
    if (leaf->count == LEAF_SIZE)
        prefetch_bytes(end->parent, bare_node_bytes(dims) - sizeof(node_links) + offsetof(node_links, size));
}

/* Appends replace no block, so the ends of the paths stay good. A row that is refused joins the others. */
INLINE void append_all(int dims, inserter *self, const row_list *chosen, sorted_group *group, bool inside,
                       uint64_t *inserted) {
    const row_list *some = inside ? &group->inside : &group->outside;
    for (int i = 0; i < some->count; i++) {
        int row = chosen->items[some->items[i]];
        block *leaf = group->ends[some->items[i]].leaf;
        if (UNLIKELY(!takes_append(self->list, leaf) ||
                     !(inside || leaf_covers(dims, &self->list->format, leaf, &self->positions[row])))) {
            add_if(&group->others, some->items[i], true);
            continue;
        }
        append_bare(dims, self, row, leaf);
        *inserted |= UINT64_C(1) << row;
    }
}

INLINE znear_status insert_group(int dims, inserter *self, uint64_t *inserted) {
    row_list chosen;
    sorted_group group;
    for (int row = 0; row < self->rows->count; row++) read_row(dims, self, row);
    int sure = choose_rows(self, &chosen);
    TRY(id_map_reserve(self->list, (size_t)chosen.count));
    TRY(reserve(self));
    descend_together(dims, self, &chosen, group.ends);
    prefetch_doubtful(self, &chosen, sure, true);
    sort_by_need(dims, self, &chosen, sure, &group);
    prefetch_doubtful(self, &chosen, sure, false);
    for (int i = 0; i < group.others.count; i++) prefetch_whole(dims, self->list, &group.ends[group.others.items[i]]);
    append_all(dims, self, &chosen, &group, true, inserted);
    for (int i = 0; i < group.full.count; i++) prefetch_whole(dims, self->list, &group.ends[group.full.items[i]]);
    for (int i = sure; i < chosen.count; i++) add_if(&group.outside, i, !is_stored(self, chosen.items[i]));
    append_all(dims, self, &chosen, &group, false, inserted);
    for (int i = 0; i < group.full.count; i++) add_if(&group.others, group.full.items[i], true);

    uint32_t numbers[MOST_PENDING];
    for (int i = 0; i < group.others.count; i++) numbers[i] = group.ends[group.others.items[i]].leaf->number;
    for (int i = 0; i < group.others.count; i++) {
        int row = chosen.items[group.others.items[i]];
        TRY(insert_as_record(self, row, numbers[i]));
        *inserted |= UINT64_C(1) << row;
    }
    return ZNEAR_OK;
}

znear_status list_insert_bare(list *list, int field_count, const bare_rows *rows, uint64_t *inserted) {
    inserter self; /* It is large, so only what is read first is set. */
    self.list = list;
    self.field_count = field_count;
    self.rows = rows;
    if (rows->count == 1) return WITH_DIMS(list->format.dims, insert_alone, &self, inserted);
    return WITH_DIMS(list->format.dims, insert_group, &self, inserted);
}
