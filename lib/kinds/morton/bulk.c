/* Fills an empty list in one go: a radix sort into Morton order, which makes each leaf as soon as its cell is small.
 *
 * Each pass sorts by the next few levels of its own points' box, so no bits are spent on where the data lies. The few
 * points that the passes cannot part, such as equal ones, are left over for the caller to insert. */
#include "kinds/morton/bulk.h"

#include "kinds/morton/leaf.h"
#include "kinds/morton/path.h"
#include "kinds/morton/siblings.h"

enum { DIGIT_BITS = 12, MOST_PASSES = 8 };

/* Then the key. */
typedef struct item {
    uint32_t row, digit;
    double key[];
} item;

typedef struct filler {
    list *list;
    shipment *shipment;
    mason mason;
    int dims;
    buffer *left_over;
    size_t left_over_count;
} filler;

INLINE item *item_at(const item *items, int dims, size_t at) {
    return (item *)((double *)items + at * (dims + 1));
}

static znear_status make_leaf(filler *self, const item *items, size_t count, siblings *made) {
    const list_format *format = &self->list->format;
    int dims = self->dims, size = (int)MIN(count, LEAF_SIZE);
    TRY(buffer_reserve(self->left_over, self->left_over_count + count - size, sizeof(uint32_t)));
    for (size_t i = size; i < count; i++)
        ((uint32_t *)self->left_over->data)[self->left_over_count++] = item_at(items, dims, i)->row;
    TRY(directory_reserve(self->list->directory, 0));
    TRY(heap_reserve(self->mason.heap, heap_cost(format->leaf_bytes)));
    block *leaf = list_new_leaf(self->list, size);
    double keys[LEAF_SIZE * BULK_DIMS];
    for (int i = 0; i < size; i++) shipment_prefetch(self->shipment, format->schema, item_at(items, dims, i)->row);
    for (; leaf->count < size; leaf->count++) {
        const item *next = item_at(items, dims, leaf->count);
        record record;
        TRY(self->shipment->read(self->shipment, next->row, &record));
        page_write(format->schema, leaf_page(leaf, dims), leaf->count, &record);
        for (int axis = 0; axis < dims; axis++) keys[leaf->count * dims + axis] = next->key[axis];
        id_table_prefetch(&self->list->directory->ids, id_hash(format->schema, record.id));
    }
    leaf_fit_keys(format, leaf, keys);
    for (int slot = 0; slot < size; slot++)
        id_table_add(&self->list->directory->ids, id_hash(format->schema, leaf_id(format, leaf, slot)), leaf->number);
    siblings_of_leaf(made, leaf);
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

static znear_status fill_cell(filler *self, item *items, item *spare, size_t count, int passes, siblings *made);

/* The items of `digits` digits, which are some, are sorted, and start at `first`. */
static znear_status fill_digits(filler *self, item *items, item *spare, const uint32_t *ends, uint32_t digits,
                                uint32_t first, int passes, siblings *made) {
    for (; digits > 1 && ends[digits - 1] - first > LEAF_SIZE; digits /= 2) {
        uint32_t half = digits / 2, middle = ends[half - 1];
        if (middle == first) ends += half;
        if (middle == first || middle == ends[digits - 1]) continue;
        siblings more;
        TRY(fill_digits(self, items, spare, ends, half, first, passes, made));
        TRY(fill_digits(self, items, spare, ends + half, half, middle, passes, &more));
        return siblings_join(&self->mason, made, &more);
    }
    return fill_cell(self, item_at(items, self->dims, first), item_at(spare, self->dims, first),
                     ends[digits - 1] - first, passes, made);
}

static znear_status fill_cell(filler *self, item *items, item *spare, size_t count, int passes, siblings *made) {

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
    siblings top;
    TRY(fill_cell(self, items, item_at(items, self->dims, count), count, 0, &top));
    TRY(siblings_adopt(&self->mason, &top));
    list_retire_block(list, links_of(list->root, self->dims)->child[0]);
    list_retire_block(list, list->root);
    list_revert(list, top.blocks[0]);
    return ZNEAR_OK;
}

znear_status list_fill(list *list, shipment *shipment, buffer *left_over, size_t *left_over_count) {
    filler self = {list, shipment, {&list->format, list->heap, true}, list->format.dims, left_over};
    item *items = allocate_large(2 * shipment->count * (self.dims + 1) * sizeof(double));
    znear_status status = items != NULL ? fill(&self, items) : FAIL_MEMORY();
    free(items);
    *left_over_count = self.left_over_count;
    return status;
}
