/* A radix sort from the highest digit down, which stops at each cell that fits in a leaf.
 *
 * An item is one word: a short Morton code, and below it the row. A code holds the first few levels in which the keys
 * at hand differ, so no bits are spent on where the data lies, and a crowded cell whose codes run out is coded again:
 * by its keys, or by its ties if those are all the same. The first pass is shared between threads by runs of rows, and
 * the rest by cells. */
#include "kinds/morton/list/bulk_sort.h"

#include "base/parallel.h"
#include "kinds/morton/list/block.h"
#include "space/key_box.h"

enum {
    DIGIT_BITS = 12,
    DIGITS = 1 << DIGIT_BITS,
    MOST_PASSES = 20, /* bounds the time and the stack that outliers at many scales can take */
    MOST_LEVELS = 16,
    KEYS_AT_ONCE = 256,
    MOST_RUNS = 32,
    LEAST_RUN = 8192,
    TASK_ROWS = 4096,
};

typedef struct key_bounds {
    double low[BULK_DIMS], high[BULK_DIMS];
} key_bounds;

typedef struct code_rule {
    double scale;   /* makes the finest level of the code the lowest bit of a cell number */
    int shift;      /* drops the levels that all keys share */
    uint64_t flips; /* the code's bits that are signs, which sort the other way */
} code_rule;

/* The items of one cell, which lie in either of the two arrays. */
typedef struct cell_items {
    uint32_t first, count;
    uint8_t passes; /* that have sorted them */
    uint8_t depth;  /* in the binary tree of cells */
    bool in_spare;
} cell_items;

/* A thread's share of the first pass. */
typedef struct row_run {
    key_bounds bounds;
    uint32_t places[DIGITS]; /* how many items have each digit, and then where the next one goes */
} row_run;

typedef struct sorter {
    const space *space;
    const bulk_input *input;
    size_t count, run_size;
    int row_bits, first_digit_bits;
    uint64_t spread[256]; /* a byte with its bits set `dims` apart */
    code_rule rule;       /* of the first pass */
    sorted_rows sorted;
    uint64_t *spare;
    row_run *runs;
    cell_items *tasks;
    size_t task_count;
} sorter;

/* ---- Keys ---- */

/* The keys of the `count` rows from `first` on, or of those that items name from there on. They may lie in `room`. */
static const double *keys_at(const sorter *self, const uint64_t *items, size_t first, int count, double *room) {
    const space *space = self->space;
    const double *all = self->input->points, *points = all + first * space->width;
    double gathered[KEYS_AT_ONCE * BULK_DIMS];
    if (items == NULL && space_keys_are_points(space) && space->width == space->dims) return points;
    for (ptrdiff_t i = 0; items != NULL && i < count; i++)
        copy_words(gathered + i * space->dims, all + (items[first + i] & self->sorted.row_mask) * space->width,
                   MIN(space->width, space->dims));
    space_keys(space, items != NULL ? gathered : points, (size_t)(items != NULL ? space->dims : space->width), count,
               room);
    return room;
}

static void bounds_clear(key_bounds *bounds) {
    for (int axis = 0; axis < BULK_DIMS; axis++) {
        bounds->low[axis] = INFINITY;
        bounds->high[axis] = -INFINITY;
    }
}

static void bounds_include(int dims, key_bounds *bounds, const key_bounds *more) {
    for (int axis = 0; axis < dims; axis++) {
        bounds->low[axis] = MIN(bounds->low[axis], more->low[axis]);
        bounds->high[axis] = MAX(bounds->high[axis], more->high[axis]);
    }
}

static void find_bounds(const sorter *self, const uint64_t *items, size_t first, size_t end, key_bounds *bounds) {
    double room[KEYS_AT_ONCE * BULK_DIMS];
    bounds_clear(bounds);
    for (; first < end; first += KEYS_AT_ONCE) {
        int count = (int)MIN(end - first, KEYS_AT_ONCE);
        const double *keys = keys_at(self, items, first, count, room);
        key_bounds some;
        WITH_DIMS(self->space->dims, box_of_keys, keys, self->space->dims, count, some.low, some.high);
        bounds_include(self->space->dims, bounds, &some);
    }
}

/* ---- Codes ---- */

/* A coordinate as a signed integer with the same cells: a magnitude, mirrored on the negative side. */
INLINE uint64_t cell_number(double x, double scale) {
    return (uint64_t)(int64_t)(x * scale) - (bits_of(x) > bits_of(-0.0));
}

/* Returns false if codes cannot part the keys within these bounds. */
static bool choose_rule(const sorter *self, const key_bounds *bounds, code_rule *rule) {
    int dims = self->space->dims;
    double largest = 0x1p-900;
    for (int axis = 0; axis < dims; axis++) largest = MAX(largest, MAX(-bounds->low[axis], bounds->high[axis]));
    double finest = ldexp(1, 62 - ilogb(largest));
    uint64_t differing = 0;
    for (int axis = 0; axis < dims; axis++)
        differing |= cell_number(bounds->low[axis], finest) ^ cell_number(bounds->high[axis], finest);
    int left = 64 - __builtin_clzll(differing | 1); /* the levels below those that all keys share */
    int levels = MIN(MIN((64 - self->row_bits) / dims, MOST_LEVELS), left);
    *rule = (code_rule){ldexp(finest, levels - left), 64 - levels * dims, left == 64 ? ~(UINT64_MAX >> dims) : 0};
    return differing != 0;
}

INLINE uint64_t code_of(int dims, const sorter *self, code_rule rule, const double *key) {
    uint64_t high = 0, low = 0;
    for (int axis = 0; axis < dims; axis++) {
        uint64_t cell = cell_number(key[axis], rule.scale);
        high = 2 * high + self->spread[cell >> 8 & 255];
        low = 2 * low + self->spread[cell & 255];
    }
    return (dims < 8 ? high << 8 * dims | low : low) << rule.shift ^ rule.flips;
}

/* The items have their rows. */
INLINE void replace_codes(int dims, const sorter *self, code_rule rule, const double *keys, int count,
                          uint64_t *restrict items) {
    for (ptrdiff_t i = 0; i < count; i++)
        items[i] = code_of(dims, self, rule, keys + i * dims) | (items[i] & self->sorted.row_mask);
}

/* Equal keys are in the order of their ties. Returns false if those are equal too. */
static bool code_by_ties(const sorter *self, uint64_t *items, size_t count) {
    uint64_t row_mask = self->sorted.row_mask, first = bulk_input_tie(self->input, items[0] & row_mask), differing = 0;
    for (size_t i = 1; i < count; i++) differing |= bulk_input_tie(self->input, items[i] & row_mask) ^ first;
    if (differing == 0) return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t row = items[i] & row_mask;
        items[i] = (bulk_input_tie(self->input, row) << __builtin_clzll(differing) & ~row_mask) | row;
    }
    return true;
}

/* Gives the items of a cell finer codes, if any can part them. */
static bool code_again(const sorter *self, uint64_t *items, size_t count) {
    key_bounds bounds;
    code_rule rule;
    double room[KEYS_AT_ONCE * BULK_DIMS];
    find_bounds(self, items, 0, count, &bounds);
    if (same_words(bounds.low, bounds.high, self->space->dims)) return code_by_ties(self, items, count);
    if (!choose_rule(self, &bounds, &rule)) return false;
    for (size_t first = 0; first < count; first += KEYS_AT_ONCE) {
        int some = (int)MIN(count - first, KEYS_AT_ONCE);
        const double *keys = keys_at(self, items, first, some, room);
        WITH_DIMS(self->space->dims, replace_codes, self, rule, keys, some, items + first);
    }
    return true;
}

/* ---- Cells ---- */

static uint64_t *items_of(const sorter *self, cell_items cell, bool in_spare) {
    return (in_spare ? self->spare : self->sorted.items) + cell.first;
}

static void end_cell(const sorter *self, cell_items cell) {
    if (cell.in_spare) memcpy(items_of(self, cell, false), items_of(self, cell, true), cell.count * sizeof(uint64_t));
    self->sorted.leaf_sizes[cell.first] = (uint8_t)MIN(cell.count, LEAF_SIZE);
}

static void sort_cell(sorter *self, cell_items cell);

/* The cell has just been sorted by a digit, and its `digits` values end at `ends`. Halves it until the parts are small,
 * or have one digit. Those of the first pass become tasks, and the others are sorted on. */
static void split_cell(sorter *self, cell_items cell, const uint32_t *ends, uint32_t digits) {
    uint32_t few = cell.passes == 1 ? TASK_ROWS : LEAF_SIZE;
    while (digits > 1 && cell.count > few) {
        digits /= 2;
        uint32_t lower = ends[digits - 1] - cell.first;
        if (lower == cell.count) continue;
        cell.depth += lower > 0;
        if (lower > 0)
            split_cell(self, (cell_items){cell.first, lower, cell.passes, cell.depth, cell.in_spare}, ends, digits);
        ends += digits;
        cell.first += lower;
        cell.count -= lower;
    }
    if (cell.passes == 1)
        self->tasks[self->task_count++] = cell;
    else
        sort_cell(self, cell);
}

/* How many of the highest bits all the items' codes share. */
static int common_bits(const sorter *self, const uint64_t *items, size_t count) {
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++) differing |= items[i] ^ items[0];
    return __builtin_clzll(differing | self->sorted.row_mask);
}

/* About as many digits as items, since most are not in use where the points lie on a surface. */
static int digit_bits_for(size_t count) {
    return MIN(63 - __builtin_clzll(count), DIGIT_BITS);
}

static void sort_by_digit(sorter *self, cell_items cell, int common) {
    const uint64_t *items = items_of(self, cell, cell.in_spare);
    uint64_t *sorted = cell.in_spare ? self->sorted.items : self->spare;
    int bits = MIN(digit_bits_for(cell.count), 64 - self->row_bits - common), shift = 64 - common - bits;
    uint32_t places[DIGITS], mask = low_bits(bits);
    memset(places, 0, sizeof *places << bits);
    for (size_t i = 0; i < cell.count; i++) places[items[i] >> shift & mask]++;
    for (uint32_t digit = 0, next = cell.first; digit <= mask; digit++) {
        next += places[digit];
        places[digit] = next - places[digit];
    }
    for (size_t i = 0; i < cell.count; i++) sorted[places[items[i] >> shift & mask]++] = items[i];
    cell.in_spare = !cell.in_spare;
    cell.passes++;
    split_cell(self, cell, places, mask + 1);
}

static void sort_cell(sorter *self, cell_items cell) {
    if (cell.count <= LEAF_SIZE || cell.passes == MOST_PASSES || cell.depth + DIGIT_BITS > MOST_CELL_DEPTH)
        return end_cell(self, cell);
    uint64_t *items = items_of(self, cell, cell.in_spare);
    int common = common_bits(self, items, cell.count);
    if (common == 64 - self->row_bits) {
        if (!code_again(self, items, cell.count)) return end_cell(self, cell);
        common = common_bits(self, items, cell.count);
    }
    sort_by_digit(self, cell, common);
}

static znear_status sort_task(void *context, size_t task, znear_watch watch) {
    (void)watch;
    sorter *self = context;
    memset(self->sorted.leaf_sizes + self->tasks[task].first, 0, self->tasks[task].count);
    sort_cell(self, self->tasks[task]);
    return ZNEAR_OK;
}

/* ---- The first pass ---- */

static size_t run_end(const sorter *self, size_t run) {
    return MIN((run + 1) * self->run_size, self->count);
}

static znear_status bound_run(void *context, size_t run, znear_watch watch) {
    (void)watch;
    const sorter *self = context;
    find_bounds(self, NULL, run * self->run_size, run_end(self, run), &self->runs[run].bounds);
    return ZNEAR_OK;
}

/* Makes the items of some rows, and counts their first digits. */
INLINE void make_items(int dims, const sorter *self, const double *keys, size_t first, int count,
                       uint32_t *restrict counts) {
    uint64_t *restrict items = self->spare + first;
    code_rule rule = self->rule;
    int shift = 64 - self->first_digit_bits;
    for (ptrdiff_t i = 0; i < count; i++) {
        items[i] = code_of(dims, self, rule, keys + i * dims) | (first + i);
        counts[items[i] >> shift]++;
    }
}

static znear_status code_run(void *context, size_t run, znear_watch watch) {
    (void)watch;
    const sorter *self = context;
    uint32_t *counts = memset(self->runs[run].places, 0, sizeof(uint32_t) << self->first_digit_bits);
    for (size_t first = run * self->run_size, end = run_end(self, run); first < end; first += KEYS_AT_ONCE) {
        double room[KEYS_AT_ONCE * BULK_DIMS];
        int count = (int)MIN(end - first, KEYS_AT_ONCE);
        WITH_DIMS(self->space->dims, make_items, self, keys_at(self, NULL, first, count, room), first, count, counts);
    }
    return ZNEAR_OK;
}

static znear_status scatter_run(void *context, size_t run, znear_watch watch) {
    (void)watch;
    const sorter *self = context;
    uint32_t *places = self->runs[run].places;
    const uint64_t *items = self->spare;
    uint64_t *sorted = self->sorted.items;
    int shift = 64 - self->first_digit_bits;
    for (size_t i = run * self->run_size, end = run_end(self, run); i < end; i++)
        sorted[places[items[i] >> shift]++] = items[i];
    return ZNEAR_OK;
}

static void choose_first_rule(sorter *self, size_t runs) {
    key_bounds all;
    bounds_clear(&all);
    for (size_t run = 0; run < runs; run++) bounds_include(self->space->dims, &all, &self->runs[run].bounds);
    (void)choose_rule(self, &all, &self->rule); /* If all are equal, so are their codes, and one cell takes them. */
}

/* Each digit's items go in the order of their runs, so the last run's places end up as the ends of the digits. */
static void counts_to_places(const sorter *self, size_t runs) {
    for (uint32_t digit = 0, next = 0; digit < 1U << self->first_digit_bits; digit++)
        for (row_run *run = self->runs; run != self->runs + runs; run++) {
            next += run->places[digit];
            run->places[digit] = next - run->places[digit];
        }
}

static znear_status sort_all(sorter *self, size_t runs, int threads) {
    const znear_watch unwatched = {0};
    TRY(parallel_run(threads, runs, unwatched, bound_run, self));
    choose_first_rule(self, runs);
    TRY(parallel_run(threads, runs, unwatched, code_run, self));
    counts_to_places(self, runs);
    TRY(parallel_run(threads, runs, unwatched, scatter_run, self));
    split_cell(self, (cell_items){.count = (uint32_t)self->count, .passes = 1}, self->runs[runs - 1].places,
               1U << self->first_digit_bits);
    return parallel_run(threads, self->task_count, unwatched, sort_task, self);
}

znear_status bulk_sort(const space *space, const bulk_input *input, int threads, sorted_rows *out) {
    size_t count = input->count;
    size_t runs = threads > 1 ? MIN(MIN(count / LEAST_RUN + 1, 4 * (size_t)threads), MOST_RUNS) : 1;
    sorter self = {space, input, count, count / runs + 1, 64 - __builtin_clzll(count), digit_bits_for(count)};
    for (int byte = 1; byte < 256; byte++) self.spread[byte] = self.spread[byte >> 1] << space->dims | (byte & 1);
    uint64_t *items = allocate_large(count * (sizeof *items + 1));
    self.sorted = (sorted_rows){items, (UINT64_C(1) << self.row_bits) - 1};
    self.spare = allocate_large(count * sizeof *items + runs * sizeof(row_run) + DIGITS * sizeof(cell_items));
    znear_status status = items != NULL && self.spare != NULL ? ZNEAR_OK : FAIL_MEMORY();
    if (status == ZNEAR_OK) {
        self.sorted.leaf_sizes = (uint8_t *)(items + count);
        self.runs = (row_run *)(self.spare + count);
        self.tasks = (cell_items *)(self.runs + runs);
        status = sort_all(&self, runs, threads);
    }
    znear_free(self.spare);
    if (status != ZNEAR_OK) znear_free(items);
    *out = status == ZNEAR_OK ? self.sorted : (sorted_rows){0};
    return status;
}
