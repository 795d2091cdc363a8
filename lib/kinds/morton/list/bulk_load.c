/* Fills an empty list in one go: a radix sort into Morton order, which makes each leaf as soon as its cell is small.
 *
 * Each pass sorts by the next few levels of its own points' box, so no bits are spent on where the data lies. The few
 * points that the passes cannot part, such as equal ones, are left over for the caller to insert. */
#include "kinds/morton/list/bulk_load.h"

#include "kinds/morton/list/child_run.h"
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"

enum { DIGIT_BITS = 12, MOST_PASSES = 8 };

/* Then the key. */
typedef struct item {
    uint32_t row, digit;
    double key[];
} item;

typedef struct filler {
    list *list;
    shipment *shipment;
    node_builder builder;
    int dims;
    buffer *left_over;
    size_t left_over_count;
} filler;

INLINE item *item_at(const item *items, int dims, size_t at) {
    return (item *)((double *)items + at * (dims + 1));
}

/* Reads the rows into `rows`, as they are to lie in a page, and their values into `columns`. */
static znear_status read_rows(filler *self, const item *items, int count, double *rows, column_draft *columns) {
    shipment *shipment = self->shipment;
    int width = self->list->format.schema->width;
    for (int i = 0; i < count; i++) shipment->prefetch(shipment, item_at(items, self->dims, i)->row);
    for (int i = 0; i < count; i++) {
        record record;
        TRY(shipment->read(shipment, item_at(items, self->dims, i)->row, &record));
        page_write_row((page *)rows, width, i, &record);
        if (record.count > 0) column_draft_add_record(columns, i, &record);
    }
    return ZNEAR_OK;
}

static znear_status make_leaf(filler *self, const item *items, size_t count, child_run *made) {
    list *list = self->list;
    const list_format *format = &list->format;
    int dims = self->dims, size = (int)MIN(count, LEAF_SIZE);
    TRY(buffer_reserve(self->left_over, self->left_over_count + count - size, sizeof(uint32_t)));
    for (size_t i = size; i < count; i++)
        ((uint32_t *)self->left_over->data)[self->left_over_count++] = item_at(items, dims, i)->row;

    double rows[LEAF_SIZE * (BULK_DIMS + 1)], keys[LEAF_SIZE * BULK_DIMS];
    column_draft columns;
    column_draft_init(&columns);
    TRY(read_rows(self, items, size, rows, &columns));
    TRY(lanes_reserve(&list->lanes, 1));
    TRY(heap_reserve(list->heap, (heap_cost){pool_cost(leaf_bytes(format, column_draft_sizes(&columns), size))}));
    block *leaf = leaf_new(format, list->heap, list->owner_number, &columns, size);
    leaf->count = (uint8_t)size;
    memcpy(leaf_page(leaf), rows, size * row_bytes(format->schema->width));
    for (ptrdiff_t i = 0; i < size; i++) copy_words(keys + i * dims, item_at(items, dims, i)->key, dims);
    leaf_fit_keys(format, leaf, keys);
    lanes_number(&list->lanes, leaf);
    child_run_of_leaf(made, leaf);
    return ZNEAR_OK;
}

/* A coordinate as an integer with the same cells: a magnitude, mirrored on the negative side. */
INLINE uint64_t cell_number(double x, double scale) {
    int64_t magnitude = (int64_t)(fabs(x) * scale);
    return (uint64_t)(x < 0 ? ~magnitude : magnitude) ^ UINT64_C(1) << 63;
}

/* Gives each item the next `levels` levels of the order, and counts them. False if those cannot part the items. */
INLINE bool take_digits(int dims, item *items, size_t count, int levels, uint32_t *counts) {
    double low[BULK_DIMS], high[BULK_DIMS], largest = 0x1p-900;
    for (int axis = 0; axis < dims; axis++) low[axis] = INFINITY, high[axis] = -INFINITY;
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < dims; axis++) {
            double x = item_at(items, dims, i)->key[axis];
            low[axis] = MIN(low[axis], x), high[axis] = MAX(high[axis], x);
        }
    for (int axis = 0; axis < dims; axis++) largest = MAX(largest, MAX(-low[axis], high[axis]));
    double scale = ldexp(1, 62 - ilogb(largest));
    uint64_t differing = 0;
    for (int axis = 0; axis < dims; axis++) differing |= cell_number(low[axis], scale) ^ cell_number(high[axis], scale);
    if (differing == 0) return false;

    uint16_t spread[1 << DIGIT_BITS / 2]; /* a number with its bits set `dims` apart */
    spread[0] = 0;
    for (int number = 1; number < 1 << levels; number++)
        spread[number] = (uint16_t)(spread[number >> 1] << dims | (number & 1));
    int unused = __builtin_clzll(differing);
    for (size_t i = 0; i < count; i++) {
        item *item = item_at(items, dims, i);
        uint32_t digit = 0;
        for (int axis = 0; axis < dims; axis++)
            digit = digit << 1 | spread[cell_number(item->key[axis], scale) << unused >> (64 - levels)];
        counts[item->digit = digit]++;
    }
    return true;
}

/* Sorts into `spare` by one digit, and leaves in `ends` where each digit's items end. */
INLINE bool sort_once(int dims, item *items, item *spare, size_t count, int levels, uint32_t *ends) {
    memset(ends, 0, sizeof *ends << levels * dims);
    if (!take_digits(dims, items, count, levels, ends)) return false;
    for (uint32_t digit = 0, total = 0; digit < 1U << levels * dims; digit++)
        total += ends[digit], ends[digit] = total - ends[digit];
    for (size_t i = 0; i < count; i++) {
        const item *item = item_at(items, dims, i);
        memcpy(item_at(spare, dims, ends[item->digit]++), item, (dims + 1) * sizeof(double));
    }
    return true;
}

static znear_status fill_cell(filler *self, item *items, item *spare, size_t count, int passes, child_run *made);

/* The items of `digits` digits, which are some, are sorted, and start at `first`. */
static znear_status fill_digits(filler *self, item *items, item *spare, const uint32_t *ends, uint32_t digits,
                                uint32_t first, int passes, child_run *made) {
    for (; digits > 1 && ends[digits - 1] - first > LEAF_SIZE; digits /= 2) {
        uint32_t half = digits / 2, middle = ends[half - 1];
        if (middle == first) ends += half;
        if (middle == first || middle == ends[digits - 1]) continue;
        child_run more;
        TRY(fill_digits(self, items, spare, ends, half, first, passes, made));
        TRY(fill_digits(self, items, spare, ends + half, half, middle, passes, &more));
        return child_run_join(&self->builder, made, &more);
    }
    return fill_cell(self, item_at(items, self->dims, first), item_at(spare, self->dims, first),
                     ends[digits - 1] - first, passes, made);
}

static znear_status fill_cell(filler *self, item *items, item *spare, size_t count, int passes, child_run *made) {

    int dims = self->dims, levels = 1;
    if (count <= LEAF_SIZE || passes == MOST_PASSES) return make_leaf(self, items, count, made);
    while ((levels + 1) * dims <= DIGIT_BITS && levels < DIGIT_BITS / 2 &&
           (size_t)1 << (levels + 1) * dims <= 2 * count)
        levels++;
    uint32_t ends[1 << DIGIT_BITS];
    bool parts = dims == 3   ? sort_once(3, items, spare, count, levels, ends)
                 : dims == 2 ? sort_once(2, items, spare, count, levels, ends)
                             : sort_once(dims, items, spare, count, levels, ends);
    if (!parts) return make_leaf(self, items, count, made);
    return fill_digits(self, spare, items, ends, 1U << levels * dims, 0, passes + 1, made);
}

/* `before` and `after` are the heights of the boundaries around the block. */
static void set_leaf_heights(block *top, int dims, int before, int after) {
    if (top->lane == 0) {
        top->height = MIN(before, after);
        return;
    }
    const node_links *links = links_of(top, dims);
    for (int entry = 0; entry < top->count; entry++)
        set_leaf_heights(links->child[entry], dims, entry > 0 ? links->boundaries[entry].height : before,
                         entry + 1 < top->count ? links->boundaries[entry + 1].height : after);
}

static znear_status fill(filler *self, item *items) {
    list *list = self->list;
    const space *space = list->format.space;
    size_t count = self->shipment->count;
    for (size_t first = 0; first < count; first += LEAF_SIZE) {
        double keys[LEAF_SIZE * BULK_DIMS];
        int some = (int)MIN(count - first, LEAF_SIZE);
        space_keys(space, self->shipment->points + first * space->width, (size_t)space->width, some, keys);
        for (int i = 0; i < some; i++) {
            item *item = item_at(items, self->dims, first + i);
            item->row = (uint32_t)(first + i);
            for (int axis = 0; axis < self->dims; axis++) item->key[axis] = keys[i * self->dims + axis];
        }
    }
    child_run top;
    TRY(fill_cell(self, items, item_at(items, self->dims, count), count, 0, &top));
    TRY(child_run_adopt(&self->builder, &top));
    heap_retire(list->heap, &links_of(list->root, self->dims)->child[0]->object);
    heap_retire(list->heap, &list->root->object);
    list->root = top.blocks[0];
    lanes_rebuild(&list->lanes, self->dims, list->root);
    set_leaf_heights(list->root, self->dims, ABOVE_ALL_HEIGHTS, ABOVE_ALL_HEIGHTS);
    id_map_fill(list);
    return ZNEAR_OK;
}

znear_status list_fill(list *list, int field_count, shipment *shipment, buffer *left_over, size_t *left_over_count) {
    node_builder builder = {&list->format, list->heap, list->owner_number, field_count, &list->lanes};
    filler self = {list, shipment, builder, list->format.dims, left_over};
    item *items = allocate_large(2 * shipment->count * (self.dims + 1) * sizeof(double));
    znear_status status = items != NULL ? fill(&self, items) : FAIL_MEMORY();
    free(items);
    *left_over_count = self.left_over_count;
    return status;
}
