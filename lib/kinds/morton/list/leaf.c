#include "kinds/morton/list/leaf.h"

#include "space/key_box.h"

/* Codes span four times the leaf's extent, so most new points fit without a refit. */
enum { CODES_PER_EXTENT = 1 << 14 };

static const double LEAST_STEP = 0x1p-60;
static const float HUGE_ERROR = 0x1p110F;

/* ---- Making ---- */

INLINE size_t page_offset_for(int dims, column_sizes columns, int room) {
    size_t columns_end = leaf_columns_offset(dims, room) + columns.list_bytes + columns.slot_bytes * room;
    return round_up(columns_end, sizeof(double)) + sizeof(page_header);
}

INLINE size_t exact_bytes(const list_format *format, column_sizes columns, int room) {
    size_t rows = row_bytes(format->schema->width) * room;
    return page_offset_for(format->dims, columns, room) + MAX(rows, COLUMN_OVERREAD);
}

size_t leaf_bytes(const list_format *format, column_sizes columns, int room) {
    return round_up(exact_bytes(format, columns, room), CACHE_LINE);
}

void leaf_init(const list_format *format, block *leaf, int room, size_t page_offset) {
    *leaf = (block){
        .object = leaf->object, .least = NOT_COINCIDENT, .room = (uint8_t)room, .page_offset = (uint16_t)page_offset};
    leaf->column_count = (uint8_t)page_column_count(leaf_page(leaf));
    leaf->columns_apart = leaf_columns(leaf, format->dims).list != page_columns(leaf_page(leaf));
    for (int axis = 0; axis < format->dims; axis++) block_origin(leaf)[axis] = 0;
    box_clear(leaf, format->dims);
}

/* Only the room, the page's place and the columns are set. */
INLINE block *allocate_leaf(const list_format *format, cow_arena *arena, int owner, const column_draft *columns,
                            int room) {
    column_sizes sizes = columns->count > 0 ? column_draft_sizes(columns) : (column_sizes){0};
    size_t size = leaf_bytes(format, sizes, room);
    while (room < LEAF_SIZE && exact_bytes(format, sizes, room + 1) <= size) room++;
    block *leaf = cow_allocate(arena, size, owner);
    leaf->room = (uint8_t)room;
    leaf->page_offset = (uint16_t)page_offset_for(format->dims, sizes, room);
    column_draft_store(columns, leaf_page(leaf), (char *)leaf + leaf_columns_offset(format->dims, room), room);
    return leaf;
}

block *leaf_new(const list_format *format, cow_arena *arena, int owner, const column_draft *columns, int room) {
    block *leaf = allocate_leaf(format, arena, owner, columns, room);
    leaf_init(format, leaf, leaf->room, leaf->page_offset);
    return leaf;
}

INLINE void copy_contents(int dims, int width, block *copy, const block *leaf) {
    block made = *copy;
    memcpy(copy, leaf, block_header_bytes(dims));
    copy->object = made.object;
    copy->room = made.room;
    copy->page_offset = made.page_offset;
    copy->column_count = (uint8_t)page_column_count(leaf_page(copy));
    for (int axis = 0; axis < dims; axis++)
        memcpy(leaf_codes(copy, dims, axis), leaf_codes(leaf, dims, axis), leaf->count * sizeof(int16_t));
    memcpy(leaf_page(copy), leaf_page(leaf), leaf->count * row_bytes(width));
}

block *leaf_copy(const list_format *format, cow_arena *arena, const block *leaf, int room, const record *incoming) {
    column_draft columns;
    column_draft_init(&columns);
    column_draft_add_slots(&columns, 0, leaf_page(leaf), low_bits(leaf->count));
    if (incoming != NULL) column_draft_expect(&columns, incoming);
    block *copy = allocate_leaf(format, arena, leaf->object.owner, &columns, room);
    WITH_DIMS(format->dims, copy_contents, format->schema->width, copy, leaf);
    return copy;
}

/* ---- Fitting ---- */

void leaf_find_least(const list_format *format, block *leaf) {
    const page *page = leaf_page(leaf);
    int width = format->schema->width, least = 0;
    leaf->least = NOT_COINCIDENT;
    for (int slot = 1; slot < leaf->count; slot++)
        if (!same_words(page_point(page, width, slot), page_point(page, width, 0), width)) return;
    for (int slot = 1; slot < leaf->count; slot++)
        if (id_compare(format->schema, page_id(page, width, slot), page_id(page, width, least)) < 0) least = slot;
    if (leaf->count > 0) leaf->least = (uint8_t)least;
}

INLINE void fit_keys(int dims, double fuzz, block *leaf, key_array keys) {
    double *low = block_low(leaf, dims), *high = block_high(leaf, dims);
    double middle[MAX_DIMS], extent = 0, magnitude = 0;
    int count = leaf->count;
    box_of_keys(dims, keys.first, keys.stride, count, low, high);
    for (int axis = 0; axis < dims; axis++) {
        middle[axis] = (low[axis] + high[axis]) / 2;
        extent = MAX(extent, high[axis] - low[axis]);
        magnitude = MAX(magnitude, MAX(fabs(low[axis]), fabs(high[axis])));
    }
    if (magnitude > ORDINARY_LIMIT) { /* Every point is then a candidate, and gets measured exactly. */
        memset(block_origin(leaf), 0, dims * sizeof(double));
        leaf->step = 0;
        leaf->error = HUGE_ERROR;
        return;
    }
    leaf->step = (float)MAX(extent / CODES_PER_EXTENT, LEAST_STEP);
    leaf->error = (float)(0.52 * leaf->step + 2 * fuzz);
    double per_step = 1.0 / leaf->step;
    int16_t *codes = leaf_codes(leaf, dims, 0);
    ptrdiff_t room = leaf->room;
    for (int axis = 0; axis < dims; axis++) block_origin(leaf)[axis] = middle[axis];
    for (int slot = 0; slot < count; slot++)
        for (int axis = 0; axis < dims; axis += 2) {
            double_pair offset = pair_at(keys.first + slot * keys.stride, axis, dims) - pair_at(middle, axis, dims);
            set_code_pair(dims, codes + slot, room, axis, offset * per_step);
        }
}

void leaf_fit_keys(const list_format *format, block *leaf, key_array keys) {
    WITH_DIMS(format->dims, fit_keys, format->space->fuzz, leaf, keys);
    leaf_find_least(format, leaf);
}

void leaf_fit(const list_format *format, block *leaf) {
    double room[LEAF_SIZE * MAX_DIMS];
    leaf_fit_keys(format, leaf, leaf_keys(format, leaf, room));
}
