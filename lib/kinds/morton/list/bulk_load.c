/* Fills an empty list in one go: a radix sort into Morton order, which makes each leaf as soon as its cell is small.
 *
 * Large cells are sorted as bare row numbers, since fresh memory costs more than reading the points again. A cell that
 * fits in the cache is sorted with its keys. The few points that the passes cannot part, such as equal ones, are left
 * over for the caller to insert. */
#include "kinds/morton/list/bulk_load.h"

#include "kinds/morton/list/child_run.h"

#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"

/* ---- Digits ---- */

/* A digit of the sort holds the first few levels in which the keys at hand differ, so no
 * bits are spent on where the data lies. */
enum { DIGIT_BITS = 12 };

/* A row to sort, and then its key. */
typedef struct sort_item {
    uint32_t row, digit;
    double key[];
} sort_item;

INLINE size_t item_bytes(int dims) {
    return sizeof(sort_item) + dims * sizeof(double);
}

INLINE sort_item *item_at(const sort_item *items, int dims, size_t at) {
    return (sort_item *)((char *)items + at * item_bytes(dims));
}

typedef struct key_bounds {
    double low[BULK_DIMS], high[BULK_DIMS];
} key_bounds;

INLINE void bounds_clear(int dims, key_bounds *bounds) {
    for (int axis = 0; axis < dims; axis++) {
        bounds->low[axis] = INFINITY;
        bounds->high[axis] = -INFINITY;
    }
}

INLINE void bounds_include(int dims, key_bounds *restrict bounds, const sort_item *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < dims; axis++) {
            double x = item_at(items, dims, i)->key[axis];
            bounds->low[axis] = MIN(bounds->low[axis], x);
            bounds->high[axis] = MAX(bounds->high[axis], x);
        }
}

/* How the keys of one pass become digits. */
typedef struct digit_rule {
    uint32_t digits; /* the number of different digits */
    int levels, common_levels;
    double scale;
    uint16_t spread[1 << DIGIT_BITS / 2]; /* a number with its bits set `dims` apart */
} digit_rule;

/* A coordinate as an integer with the same cells: a magnitude, mirrored on the negative side. */
INLINE uint64_t cell_number(double x, double scale) {
    int64_t magnitude = (int64_t)(fabs(x) * scale);
    return (uint64_t)(x < 0 ? ~magnitude : magnitude) ^ UINT64_C(1) << 63;
}

/* For `count` keys within these bounds. Returns false if digits cannot part them. */
static inline bool digit_rule_init(int dims, digit_rule *rule, const key_bounds *bounds, size_t count) {
    double largest = 0x1p-900;
    for (int axis = 0; axis < dims; axis++) largest = MAX(largest, MAX(-bounds->low[axis], bounds->high[axis]));
    rule->scale = ldexp(1, 62 - ilogb(largest));
    uint64_t differing = 0;
    for (int axis = 0; axis < dims; axis++)
        differing |= cell_number(bounds->low[axis], rule->scale) ^ cell_number(bounds->high[axis], rule->scale);
    if (differing == 0) return false;

    int levels = 1;
    while ((levels + 1) * dims <= DIGIT_BITS && levels < DIGIT_BITS / 2 && (size_t)1 << (levels + 1) * dims <= count)
        levels++;
    rule->levels = levels;
    rule->digits = 1U << levels * dims;
    rule->common_levels = __builtin_clzll(differing);
    rule->spread[0] = 0;
    for (int number = 1; number < 1 << levels; number++)
        rule->spread[number] = (uint16_t)(rule->spread[number >> 1] << dims | (number & 1));
    return true;
}

/* Gives each item its digit, and counts it. */
INLINE void assign_digits(int dims, const digit_rule *rule, sort_item *items, size_t count, uint32_t *counts) {
    double scale = rule->scale;
    int common = rule->common_levels, unused = 64 - rule->levels;
    for (size_t i = 0; i < count; i++) {
        sort_item *each = item_at(items, dims, i);
        uint32_t digit = 0;
        for (int axis = 0; axis < dims; axis++)
            digit = digit << 1 | rule->spread[cell_number(each->key[axis], scale) << common >> unused];
        each->digit = digit;
        counts[digit]++;
    }
}

/* Turns each digit's count into the place where its items start. */
INLINE void counts_to_starts(uint32_t *counts, uint32_t digits) {
    for (uint32_t digit = 0, total = 0; digit < digits; digit++) {
        total += counts[digit];
        counts[digit] = total - counts[digit];
    }
}

/* ---- The builder ---- */

enum { MOST_PASSES = 8, CACHED_ROWS = 2048, MOST_ITEMS = 8 * CACHED_ROWS };

/* Free slots in each leaf, so that the first inserts seldom have to copy one. */
enum { SPARE_ROOM = 2 };

typedef struct bulk_builder {
    list *list;
    bulk_input *input;
    node_builder builder;
    int dims;
    const double *keys;
    sort_item *items, *spare_items; /* room for MOST_ITEMS */
    uint16_t *digits;               /* room for every row */
    buffer *left_over;
    size_t left_over_count;
} bulk_builder;

/* The rows of one cell, as items or else as numbers, and as much room to sort them into. */
typedef struct cell_rows {
    sort_item *items, *spare_items;
    uint32_t *numbers, *spare_numbers;
    size_t count;
    int passes; /* that have sorted them */
} cell_rows;

/* ---- Leaves ---- */

/* Puts the rows' keys in self->items. With `whole` it also starts fetching their ids and values. */
INLINE void make_items(int dims, const bulk_builder *self, const uint32_t *numbers, size_t count, bool whole) {
    enum { AT_ONCE = 32 };

    for (size_t first = 0; first < count; first += AT_ONCE) {
        size_t end = MIN(first + AT_ONCE, count);
        if (whole) self->input->prefetch(self->input, numbers + end, MIN(count - end, AT_ONCE));
        for (size_t i = first; i < end; i++) {
            sort_item *made = item_at(self->items, dims, i);
            const double *key = self->keys + (size_t)numbers[i] * dims;
            made->row = numbers[i];
            for (int axis = 0; axis < dims; axis++) made->key[axis] = key[axis] + 0.0; /* No key is a negative zero. */
        }
    }
}

/* Reads the rows into `rows`, as they are to lie in a page, and their values into `columns`. */
static znear_status read_rows(bulk_builder *self, const sort_item *items, int count, double *rows,
                              column_draft *columns) {
    bulk_input *input = self->input;
    int width = self->list->format.schema->width;
    for (int i = 0; input->bare && i < count; i++) {
        size_t row = item_at(items, self->dims, i)->row;
        copy_words(page_point((page *)rows, width, i), input->points + row * width, width);
        *page_id((page *)rows, width, i) = (cell)bulk_input_id(input, row);
    }
    for (int i = 0; !input->bare && i < count; i++) {
        record record;
        TRY(input->read(input, item_at(items, self->dims, i)->row, &record));
        page_write_row((page *)rows, width, i, &record);
        if (record.count > 0) column_draft_add_record(columns, i, &record);
    }
    return ZNEAR_OK;
}

static znear_status make_leaf(bulk_builder *self, const sort_item *items, int size, child_run *made) {
    list *list = self->list;
    const list_format *format = &list->format;
    int dims = self->dims, room = MIN(size + SPARE_ROOM, LEAF_SIZE);
    double rows[LEAF_SIZE * (BULK_DIMS + 1)], keys[LEAF_SIZE * BULK_DIMS];
    column_draft columns;
    column_draft_init(&columns);
    TRY(read_rows(self, items, size, rows, &columns));
    TRY(lanes_reserve(&list->lanes, 1));
    TRY(cow_reserve(list->arena, (arena_cost){pool_cost(leaf_bytes(format, column_draft_sizes(&columns), room))}));
    block *leaf = leaf_new(format, list->arena, list->owner_number, &columns, room);
    leaf->count = (uint8_t)size;
    memcpy(leaf_page(leaf), rows, size * row_bytes(format->schema->width));
    for (ptrdiff_t i = 0; i < size; i++) copy_words(keys + i * dims, item_at(items, dims, i)->key, dims);
    leaf_fit_keys(format, leaf, keys);
    lanes_number(&list->lanes, leaf);
    child_run_of_leaf(made, leaf);
    return ZNEAR_OK;
}

/* Makes a leaf of as many rows as it takes. */
static znear_status fill_leaf(bulk_builder *self, cell_rows rows, child_run *made) {
    size_t size = MIN(rows.count, LEAF_SIZE);
    TRY(buffer_reserve(self->left_over, self->left_over_count + rows.count - size, sizeof(uint32_t)));
    for (size_t i = size; i < rows.count; i++)
        ((uint32_t *)self->left_over->data)[self->left_over_count++] =
            rows.items != NULL ? item_at(rows.items, self->dims, i)->row : rows.numbers[i];
    if (rows.items == NULL) WITH_DIMS(self->dims, make_items, self, rows.numbers, size, false);
    return make_leaf(self, rows.items != NULL ? rows.items : self->items, (int)size, made);
}

/* ---- Sorting ---- */

/* These sort by one digit into the spare room, and leave in `ends` where each digit's rows end. They return the number
 * of digits, or 0 if none can part the rows. */

INLINE uint32_t sort_items(int dims, const cell_rows *rows, uint32_t *ends) {
    key_bounds bounds;
    digit_rule rule;
    bounds_clear(dims, &bounds);
    bounds_include(dims, &bounds, rows->items, rows->count);
    if (!digit_rule_init(dims, &rule, &bounds, 2 * rows->count)) return 0;
    memset(ends, 0, rule.digits * sizeof *ends);
    assign_digits(dims, &rule, rows->items, rows->count, ends);
    counts_to_starts(ends, rule.digits);
    for (size_t i = 0; i < rows->count; i++) {
        const sort_item *each = item_at(rows->items, dims, i);
        memcpy(item_at(rows->spare_items, dims, ends[each->digit]++), each, item_bytes(dims));
    }
    return rule.digits;
}

INLINE uint32_t sort_numbers(int dims, const bulk_builder *self, const cell_rows *rows, uint32_t *ends) {
    enum { AT_ONCE = 512 };

    key_bounds bounds;
    digit_rule rule;
    bounds_clear(dims, &bounds);
    for (size_t first = 0; first < rows->count; first += AT_ONCE) {
        size_t some = MIN(rows->count - first, AT_ONCE);
        make_items(dims, self, rows->numbers + first, some, false);
        bounds_include(dims, &bounds, self->items, some);
    }
    if (!digit_rule_init(dims, &rule, &bounds, rows->count)) return 0;
    memset(ends, 0, rule.digits * sizeof *ends);
    for (size_t first = 0; first < rows->count; first += AT_ONCE) {
        size_t some = MIN(rows->count - first, AT_ONCE);
        make_items(dims, self, rows->numbers + first, some, false);
        assign_digits(dims, &rule, self->items, some, ends);
        for (size_t i = 0; i < some; i++) self->digits[first + i] = (uint16_t)item_at(self->items, dims, i)->digit;
    }
    counts_to_starts(ends, rule.digits);
    for (size_t i = 0; i < rows->count; i++) rows->spare_numbers[ends[self->digits[i]]++] = rows->numbers[i];
    return rule.digits;
}

/* Some of the rows that a pass has sorted. */
static cell_rows sorted_part(const bulk_builder *self, const cell_rows *all, uint32_t first, uint32_t end) {
    cell_rows part = {.count = end - first, .passes = all->passes + 1};
    if (all->items != NULL) {
        part.items = item_at(all->spare_items, self->dims, first);
        part.spare_items = item_at(all->items, self->dims, first);
    } else {
        part.numbers = all->spare_numbers + first;
        part.spare_numbers = all->numbers + first;
    }
    return part;
}

static znear_status fill_cell(bulk_builder *self, cell_rows rows, child_run *made);

/* The rows of `digits` digits, which are some, start at `first`. */
static znear_status fill_digits(bulk_builder *self, const cell_rows *all, const uint32_t *ends, uint32_t digits,
                                uint32_t first, child_run *made) {
    for (size_t few = all->items != NULL ? LEAF_SIZE : CACHED_ROWS; digits > 1 && ends[digits - 1] - first > few;
         digits /= 2) {
        uint32_t half = digits / 2, middle = ends[half - 1];
        if (middle == first) ends += half;
        if (middle == first || middle == ends[digits - 1]) continue;
        child_run more;
        TRY(fill_digits(self, all, ends, half, first, made));
        TRY(fill_digits(self, all, ends + half, half, middle, &more));
        return child_run_join(&self->builder, made, &more);
    }
    return fill_cell(self, sorted_part(self, all, first, ends[digits - 1]), made);
}

static znear_status sort_and_fill(bulk_builder *self, const cell_rows *rows, child_run *made) {
    uint32_t ends[1 << DIGIT_BITS];
    uint32_t digits = rows->items != NULL ? WITH_DIMS(self->dims, sort_items, rows, ends)
                                          : WITH_DIMS(self->dims, sort_numbers, self, rows, ends);
    return digits > 0 ? fill_digits(self, rows, ends, digits, 0, made) : fill_leaf(self, *rows, made);
}

static znear_status fill_cell(bulk_builder *self, cell_rows rows, child_run *made) {
    if (rows.items == NULL && rows.count <= MOST_ITEMS) {
        WITH_DIMS(self->dims, make_items, self, rows.numbers, rows.count, true);
        rows.items = self->items;
        rows.spare_items = self->spare_items;
    }
    if (rows.count <= LEAF_SIZE || rows.passes == MOST_PASSES) return fill_leaf(self, rows, made);
    return sort_and_fill(self, &rows, made);
}

/* ---- The whole ---- */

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

static znear_status fill(bulk_builder *self, uint32_t *numbers) {
    list *list = self->list;
    size_t count = self->input->count;
    for (size_t row = 0; row < count; row++) numbers[row] = (uint32_t)row;
    child_run top;
    TRY(fill_cell(self, (cell_rows){.numbers = numbers, .spare_numbers = numbers + count, .count = count}, &top));
    TRY(child_run_adopt(&self->builder, &top));
    cow_retire(list->arena, &links_of(list->root, self->dims)->child[0]->object);
    cow_retire(list->arena, &list->root->object);
    list->root = top.blocks[0];
    lanes_rebuild(&list->lanes, self->dims, list->root);
    set_leaf_heights(list->root, self->dims, ABOVE_ALL_HEIGHTS, ABOVE_ALL_HEIGHTS);
    id_map_fill(list);
    return ZNEAR_OK;
}

znear_status list_fill(list *list, int field_count, bulk_input *input, buffer *left_over, size_t *left_over_count) {
    node_builder builder = {&list->format, list->arena, list->owner_number, field_count, &list->lanes};
    bulk_builder self = {list, input, builder, list->format.dims, .left_over = left_over};
    const space *space = list->format.space;
    size_t count = input->count, items = MIN(count, MOST_ITEMS);
    size_t key_words = space_keys_are_points(space) ? 0 : count * self.dims;
    size_t bytes = 2 * items * item_bytes(self.dims) + key_words * sizeof(double) +
                   count * (2 * sizeof(uint32_t) + sizeof(uint16_t));
    self.items = allocate_large(bytes);
    if (self.items == NULL) return FAIL_MEMORY();
    self.spare_items = item_at(self.items, self.dims, items);
    double *keys = (double *)item_at(self.spare_items, self.dims, items);
    uint32_t *numbers = (uint32_t *)(keys + key_words);
    self.digits = (uint16_t *)(numbers + 2 * count);
    self.keys = key_words > 0 ? keys : input->points;
    if (key_words > 0) space_keys(space, input->points, (size_t)space->width, (int)count, keys);
    znear_status status = fill(&self, numbers);
    znear_free(self.items);
    *left_over_count = self.left_over_count;
    return status;
}
