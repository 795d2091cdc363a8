/* The cells of each level are four times as wide as those of the level below. An item lies at the lowest level whose
 * cells are wider than it is. Coordinates are clamped to the finite floats, so the top level, which is one cell, takes
 * the items that have no bounds. Only cells with items exist, in one table with linear probing. */
#include "geometry/extent_grid.h"

#include <float.h>

#include "geometry/extent_bucket.h"

enum {
    UNIT_LEVEL = 64, /* its cells are 1 wide */
    LEVELS = UNIT_LEVEL + 67,
    COLUMN_BITS = 28,
    LEAST_SLOTS = 8,
    PREFETCHED_BYTES = 4 * CACHE_LINE,
};

/* A key is a level, a row and a column. It is 0 in a free slot. */
typedef struct slot {
    uint64_t key;
    extent_bucket *bucket;
} slot;

typedef struct level {
    double scale; /* cells to a unit */
    size_t count; /* of items */
    int number;
} level;

struct extent_grid {
    slot *slots;
    size_t mask, cell_count;
    size_t count, bucket_bytes;
    int level_count;
    level levels[LEVELS]; /* those in use */
};

/* ---- Cells ---- */

INLINE double finite_coordinate(float coordinate) {
    return MIN(MAX(coordinate, -FLT_MAX), FLT_MAX);
}

/* Cells are never finer than the floats around the item, which keeps its rows and columns within their bits. */
static level level_of(const extent *bounds) {
    double width = 0x1p-128;
    for (int axis = 0; axis < 2; axis++) {
        double low = finite_coordinate(bounds->low[axis]), high = finite_coordinate(bounds->high[axis]);
        width = MAX(width, MAX(high - low, MAX(-low, high) * 0x1p-24));
    }
    int number = width >= FLT_MAX ? LEVELS - 1 : (ilogb(width) + 2 * UNIT_LEVEL) / 2 + 1;
    return (level){.scale = ldexp(1, 2 * (UNIT_LEVEL - number)), .number = number};
}

/* Never 0, and never less for a greater coordinate. */
INLINE uint64_t column_of(const level *level, float coordinate) {
    double scaled = finite_coordinate(coordinate) * level->scale;
    return (uint64_t)(int64_t)(MIN(MAX(scaled, -0x1p26), 0x1p26) + (0x1p27 + 0.5));
}

INLINE uint64_t key_at(const level *level, uint64_t row, uint64_t column) {
    return (uint64_t)level->number << 2 * COLUMN_BITS | row << COLUMN_BITS | column;
}

INLINE uint64_t key_of(const level *level, const float *point) {
    return key_at(level, column_of(level, point[0]), column_of(level, point[1]));
}

/* The cells that an item lies in. Rounding can make them three wide. */
typedef struct footprint {
    int count;
    uint64_t keys[9];
} footprint;

static footprint footprint_of(const level *level, const extent *bounds) {
    footprint cells = {0};
    uint64_t last_row = column_of(level, bounds->high[0]), last_column = column_of(level, bounds->high[1]);
    for (uint64_t row = column_of(level, bounds->low[0]); row <= last_row; row++)
        for (uint64_t column = column_of(level, bounds->low[1]); column <= last_column; column++)
            cells.keys[cells.count++] = key_at(level, row, column);
    return cells;
}

/* ---- The table ---- */

INLINE size_t home_of(const extent_grid *grid, uint64_t key) {
    return hash_number(key) & grid->mask;
}

/* The slot with this key, or the free one where it belongs. */
INLINE slot *slot_from(const extent_grid *grid, size_t at, uint64_t key) {
    while (grid->slots[at].key != key && grid->slots[at].key != 0) at = (at + 1) & grid->mask;
    return &grid->slots[at];
}

INLINE slot *slot_of(const extent_grid *grid, uint64_t key) {
    return slot_from(grid, home_of(grid, key), key);
}

/* False if memory ran out, which changes nothing. */
static bool resize_table(extent_grid *grid, size_t slot_count) {
    slot *old = grid->slots, *slots = allocate_large(slot_count * sizeof(slot));
    if (slots == NULL) return false;
    memset(slots, 0, slot_count * sizeof(slot));
    size_t old_count = old == NULL ? 0 : grid->mask + 1;
    grid->slots = slots;
    grid->mask = slot_count - 1;
    for (size_t at = 0; at < old_count; at++)
        if (old[at].key != 0) *slot_of(grid, old[at].key) = old[at];
    znear_free(old);
    return true;
}

static void free_slot(extent_grid *grid, slot *freed) {
    size_t hole = (size_t)(freed - grid->slots);
    for (size_t at = (hole + 1) & grid->mask; grid->slots[at].key != 0; at = (at + 1) & grid->mask) {
        if (!may_fill_hole(home_of(grid, grid->slots[at].key), hole, at, grid->mask)) continue;
        grid->slots[hole] = grid->slots[at];
        hole = at;
    }
    grid->slots[hole] = (slot){0};
    grid->cell_count--;
}

/* ---- Changes ---- */

extent_grid *extent_grid_new(void) {
    hash_start();
    extent_grid *grid = znear_calloc(1, sizeof *grid);
    if (grid != NULL && resize_table(grid, LEAST_SLOTS)) return grid;
    znear_free(grid);
    return NULL;
}

void extent_grid_free(extent_grid *grid) {
    if (grid == NULL) return;
    for (size_t at = 0; at <= grid->mask; at++) znear_free(grid->slots[at].bucket);
    znear_free(grid->slots);
    znear_free(grid);
}

size_t extent_grid_count(const extent_grid *grid) {
    return grid->count;
}

size_t extent_grid_bytes(const extent_grid *grid) {
    return sizeof *grid + (grid->mask + 1) * sizeof(slot) + grid->bucket_bytes;
}

static bool add_to_cell(extent_grid *grid, uint64_t key, extent bounds, void *item) {
    slot *cell = slot_of(grid, key);
    size_t before = extent_bucket_bytes(cell->bucket);
    if (!extent_bucket_add(&cell->bucket, bounds, item)) return false;
    grid->bucket_bytes += extent_bucket_bytes(cell->bucket) - before;
    grid->cell_count += cell->key == 0;
    cell->key = key;
    return true;
}

static void remove_from_cells(extent_grid *grid, const uint64_t *keys, int count, const void *item) {
    for (int i = 0; i < count; i++) {
        slot *cell = slot_of(grid, keys[i]);
        grid->bucket_bytes -= extent_bucket_bytes(cell->bucket);
        extent_bucket_remove(&cell->bucket, item);
        grid->bucket_bytes += extent_bucket_bytes(cell->bucket);
        if (cell->bucket == NULL) free_slot(grid, cell);
    }
}

/* One past those in use if it is not among them. */
static level *find_level(extent_grid *grid, int number) {
    int at = 0;
    while (at < grid->level_count && grid->levels[at].number != number) at++;
    return &grid->levels[at];
}

znear_status extent_grid_add(extent_grid *grid, extent bounds, void *item) {
    level own = level_of(&bounds);
    footprint cells = footprint_of(&own, &bounds);
    while (2 * (grid->cell_count + cells.count) > grid->mask + 1)
        if (!resize_table(grid, 2 * (grid->mask + 1))) return FAIL_MEMORY();
    for (int i = 0; i < cells.count; i++) {
        if (add_to_cell(grid, cells.keys[i], bounds, item)) continue;
        remove_from_cells(grid, cells.keys, i, item);
        return FAIL_MEMORY();
    }
    level *used = find_level(grid, own.number);
    if (used == grid->levels + grid->level_count) grid->levels[grid->level_count++] = own;
    used->count++;
    grid->count++;
    return ZNEAR_OK;
}

void extent_grid_remove(extent_grid *grid, extent bounds, const void *item) {
    level own = level_of(&bounds);
    footprint cells = footprint_of(&own, &bounds);
    remove_from_cells(grid, cells.keys, cells.count, item);
    level *used = find_level(grid, own.number);
    if (--used->count == 0) *used = grid->levels[--grid->level_count];
    grid->count--;
    if (grid->mask / 16 > grid->cell_count + LEAST_SLOTS) resize_table(grid, (grid->mask + 1) / 4);
}

/* ---- Searches ---- */

/* Adds the items over `a` or `b`, or, if `only_b`, those over `b` and not over `a`. */
INLINE znear_status gather(const extent_bucket *bucket, plane_point a, plane_point b, bool only_b, item_list *found) {
    if (bucket == NULL) return ZNEAR_OK;
    TRY(buffer_reserve(&found->memory, found->count + bucket->count, sizeof(void *)));
    void **items = item_list_items(found);
    size_t count = found->count;
    for (const extent_entry *entry = bucket->entries, *end = entry + bucket->count; entry != end; entry++) {
        bool over_a = extent_entry_holds(entry, a), over_b = extent_entry_holds(entry, b);
        items[count] = entry->item;
        count += only_b ? over_b & !over_a : over_a | over_b;
    }
    found->count = count;
    return ZNEAR_OK;
}

/* The cells of all levels are looked up before any is read, so that their cache misses overlap. */
znear_status extent_grid_find(const extent_grid *grid, plane_point a, plane_point b, item_list *found) {
    const extent_bucket *buckets[LEVELS][2];
    bool is_one_point = a.at[0] == b.at[0] && a.at[1] == b.at[1];
    int level_count = grid->level_count;
    for (int i = 0; i < level_count; i++) {
        uint64_t key = key_of(&grid->levels[i], a.at), other = is_one_point ? key : key_of(&grid->levels[i], b.at);
        buckets[i][0] = slot_of(grid, key)->bucket;
        buckets[i][1] = other == key ? buckets[i][0] : slot_of(grid, other)->bucket;
        prefetch(buckets[i][0]);
    }
    found->count = 0;
    for (int i = 0; i < level_count; i++) {
        if (!is_one_point && buckets[i][0] == buckets[i][1]) {
            TRY(gather(buckets[i][0], a, b, false, found));
            continue;
        }
        TRY(gather(buckets[i][0], a, a, false, found));
        if (!is_one_point) TRY(gather(buckets[i][1], a, b, true, found));
    }
    return ZNEAR_OK;
}

/* An item is taken from the cell of its low corner. */
void extent_grid_visit(const extent_grid *grid, void (*visit)(void *context, void *item), void *context) {
    const level *by_number[LEVELS];
    for (int i = 0; i < grid->level_count; i++) by_number[grid->levels[i].number] = &grid->levels[i];
    for (const slot *cell = grid->slots; cell <= grid->slots + grid->mask; cell++) {
        for (size_t i = 0; cell->key != 0 && i < cell->bucket->count; i++) {
            const extent_entry *entry = &cell->bucket->entries[i];
            if (key_of(by_number[cell->key >> 2 * COLUMN_BITS], entry->sides) == cell->key) visit(context, entry->item);
        }
    }
}

static void append_item(void *context, void *item) {
    item_list *list = context;
    item_list_items(list)[list->count++] = item;
}

znear_status extent_grid_list(const extent_grid *grid, item_list *all) {
    all->count = 0;
    TRY(buffer_reserve(&all->memory, grid->count, sizeof(void *)));
    extent_grid_visit(grid, append_item, all);
    return ZNEAR_OK;
}

void extent_grid_prefetch(const extent_grid *grid, const plane_point *points, int count) {
    enum { MOST_POINTS = 64 };

    assert(count <= MOST_POINTS);
    if (extent_grid_bytes(grid) < 256 << 10) return; /* It stays in the cache. */
    for (const level *level = grid->levels; level != grid->levels + grid->level_count; level++) {
        uint64_t keys[MOST_POINTS];
        size_t homes[MOST_POINTS];
        for (int i = 0; i < count; i++) {
            keys[i] = key_of(level, points[i].at);
            homes[i] = home_of(grid, keys[i]);
            prefetch(&grid->slots[homes[i]]);
        }
        for (int i = 0; i < count; i++) {
            const extent_bucket *bucket = slot_from(grid, homes[i], keys[i])->bucket;
            if (bucket != NULL) prefetch_bytes(bucket, PREFETCHED_BYTES);
        }
    }
}
