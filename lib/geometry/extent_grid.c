/* The cells of each level are four times as wide as those of the level below. An item lies at the lowest level whose
 * cells are wider than it is. Coordinates are clamped to the finite floats, so the top level, which is one cell, takes
 * the items that have no bounds. Only cells with items exist, in one table with linear probing.
 *
 * Most cells that a search asks for do not exist. So each slot has a byte of marks, with a bit set for each key whose
 * home it is, and a search picks out the levels worth probing with no branch. */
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

static const uint64_t POSITION_MASK = ((UINT64_C(1) << COLUMN_BITS) - 1) * (UINT64_C(1) << 32 | 1);

/* A key is a level, a row and a column. It is 0 in a free slot. */
typedef struct slot {
    uint64_t key;
    extent_bucket *bucket;
} slot;

enum { SLOT_BYTES = sizeof(slot) + 1 };

typedef struct level {
    double scale; /* cells to a unit */
    uint64_t tag; /* its number, in the bits of a key that rows and columns leave free */
    size_t count; /* of items */
} level;

struct extent_grid {
    slot *slots;
    uint8_t *marks; /* They follow the slots. */
    size_t mask, cell_count;
    uint64_t seed;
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
    uint64_t tag = (uint64_t)(number % 16) << COLUMN_BITS | (uint64_t)(number / 16) << (32 + COLUMN_BITS);
    return (level){.scale = ldexp(1, 2 * (UNIT_LEVEL - number)), .tag = tag};
}

typedef double spot __attribute__((vector_size(16)));
typedef int32_t position __attribute__((vector_size(8))); /* a row and a column */

INLINE spot spot_of(const float *point) {
    return (spot){finite_coordinate(point[0]), finite_coordinate(point[1])};
}

/* Never less for a greater coordinate. A spot that is further out than any item of the level gets some position. */
INLINE position position_of(const level *level, spot at) {
    typedef int64_t bits __attribute__((vector_size(16)));
    bits whole = (bits)(at * level->scale + 0x1.8p52); /* The sum is rounded to a whole number, in the low bits. */
    return __builtin_convertvector(whole, position);
}

INLINE uint64_t key_at(const level *level, position at) {
    return ((uint64_t)at & POSITION_MASK) | level->tag;
}

INLINE uint64_t key_of(const level *level, spot at) {
    return key_at(level, position_of(level, at));
}

/* The cells that an item lies in. */
typedef struct footprint {
    int count;
    uint64_t keys[4];
} footprint;

static footprint footprint_of(const level *level, const extent *bounds) {
    footprint cells = {0};
    position low = position_of(level, spot_of(bounds->low)), high = position_of(level, spot_of(bounds->high));
    for (int32_t row = low[0]; row <= high[0]; row++)
        for (int32_t column = low[1]; column <= high[1]; column++)
            cells.keys[cells.count++] = key_at(level, (position){row, column});
    return cells;
}

/* ---- The table ---- */

/* One multiplication, since a search hashes a key for every level. */
INLINE uint64_t hash_of(const extent_grid *grid, uint64_t key) {
    unsigned __int128 product = (unsigned __int128)(key ^ grid->seed) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

INLINE size_t home_of(const extent_grid *grid, uint64_t key) {
    return hash_of(grid, key) & grid->mask;
}

INLINE uint8_t mark_of(const extent_grid *grid, uint64_t key) {
    return (uint8_t)(1U << (hash_of(grid, key) >> 61));
}

INLINE bool may_exist(const extent_grid *grid, uint64_t key) {
    return (grid->marks[home_of(grid, key)] & mark_of(grid, key)) != 0;
}

/* The slot with this key, or the free one where it belongs. */
INLINE slot *slot_from(const extent_grid *grid, size_t at, uint64_t key) {
    while (grid->slots[at].key != key && grid->slots[at].key != 0) at = (at + 1) & grid->mask;
    return &grid->slots[at];
}

INLINE slot *slot_of(const extent_grid *grid, uint64_t key) {
    return slot_from(grid, home_of(grid, key), key);
}

static void mark(extent_grid *grid, uint64_t key) {
    grid->marks[home_of(grid, key)] |= mark_of(grid, key);
}

/* False if memory ran out, which changes nothing. */
static bool resize_table(extent_grid *grid, size_t slot_count) {
    slot *old = grid->slots, *slots = allocate_large(slot_count * SLOT_BYTES);
    if (slots == NULL) return false;
    memset(slots, 0, slot_count * SLOT_BYTES);
    size_t old_count = old == NULL ? 0 : grid->mask + 1;
    grid->slots = slots;
    grid->marks = (uint8_t *)(slots + slot_count);
    grid->mask = slot_count - 1;
    for (size_t at = 0; at < old_count; at++) {
        if (old[at].key == 0) continue;
        *slot_of(grid, old[at].key) = old[at];
        mark(grid, old[at].key);
    }
    znear_free(old);
    return true;
}

static void free_slot(extent_grid *grid, slot *freed) {
    size_t hole = (size_t)(freed - grid->slots), home = home_of(grid, freed->key);
    for (size_t at = (hole + 1) & grid->mask; grid->slots[at].key != 0; at = (at + 1) & grid->mask) {
        if (!may_fill_hole(home_of(grid, grid->slots[at].key), hole, at, grid->mask)) continue;
        grid->slots[hole] = grid->slots[at];
        hole = at;
    }
    grid->slots[hole] = (slot){0};
    grid->cell_count--;
    grid->marks[home] = 0;
    for (size_t at = home; grid->slots[at].key != 0; at = (at + 1) & grid->mask) mark(grid, grid->slots[at].key);
}

/* ---- Changes ---- */

extent_grid *extent_grid_new(void) {
    hash_start();
    extent_grid *grid = znear_calloc(1, sizeof *grid);
    if (grid == NULL) return NULL;
    grid->seed = hash_seed;
    if (resize_table(grid, LEAST_SLOTS)) return grid;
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
    return sizeof *grid + (grid->mask + 1) * SLOT_BYTES + grid->bucket_bytes;
}

static bool add_to_cell(extent_grid *grid, uint64_t key, extent bounds, void *item) {
    slot *cell = slot_of(grid, key);
    size_t before = extent_bucket_bytes(cell->bucket);
    if (!extent_bucket_add(&cell->bucket, bounds, item)) return false;
    grid->bucket_bytes += extent_bucket_bytes(cell->bucket) - before;
    grid->cell_count += cell->key == 0;
    cell->key = key;
    mark(grid, key);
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
static level *find_level(extent_grid *grid, uint64_t tag) {
    int at = 0;
    while (at < grid->level_count && grid->levels[at].tag != tag) at++;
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
    level *used = find_level(grid, own.tag);
    if (used == grid->levels + grid->level_count) grid->levels[grid->level_count++] = own;
    used->count++;
    grid->count++;
    return ZNEAR_OK;
}

void extent_grid_remove(extent_grid *grid, extent bounds, const void *item) {
    level own = level_of(&bounds);
    footprint cells = footprint_of(&own, &bounds);
    remove_from_cells(grid, cells.keys, cells.count, item);
    level *used = find_level(grid, own.tag);
    if (--used->count == 0) *used = grid->levels[--grid->level_count];
    grid->count--;
    if (grid->mask / 16 > grid->cell_count + LEAST_SLOTS) resize_table(grid, (grid->mask + 1) / 4);
}

/* ---- Searches ---- */

/* The buckets of the cells over a point, of which some may be NULL. They are all looked up before any is read, so that
 * their cache misses overlap. */
INLINE int buckets_over(const extent_grid *grid, plane_point point, const extent_bucket **buckets) {
    uint64_t keys[LEVELS];
    size_t homes[LEVELS];
    spot at = spot_of(point.at);
    int count = 0;
    for (const level *level = grid->levels, *end = level + grid->level_count; level != end; level++) {
        uint64_t key = key_of(level, at);
        keys[count] = key;
        homes[count] = home_of(grid, key);
        count += may_exist(grid, key);
    }
    for (int i = 0; i < count; i++) {
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the first `count` were set.
        buckets[i] = slot_from(grid, homes[i], keys[i])->bucket;
        prefetch(buckets[i]);
    }
    return count;
}

typedef enum wanted { OVER_A, OVER_EITHER, OVER_B_ALONE } wanted;

INLINE znear_status gather(const extent_bucket *bucket, plane_point a, plane_point b, wanted wanted, item_list *found) {
    if (bucket == NULL) return ZNEAR_OK;
    TRY(buffer_reserve(&found->memory, found->count + bucket->count, sizeof(void *)));
    void **items = item_list_items(found);
    size_t count = found->count;
    for (const extent_entry *entry = bucket->entries, *end = entry + bucket->count; entry != end; entry++) {
        bool over_a = extent_entry_holds(entry, a), over_b = extent_entry_holds(entry, b);
        items[count] = entry->item;
        count += wanted == OVER_A ? over_a : wanted == OVER_EITHER ? over_a | over_b : over_b & !over_a;
    }
    found->count = count;
    return ZNEAR_OK;
}

static znear_status find_over_either(const extent_grid *grid, plane_point a, plane_point b, item_list *found) {
    const extent_bucket *of_a[LEVELS], *of_b[LEVELS];
    spot at_a = spot_of(a.at), at_b = spot_of(b.at);
    int level_count = grid->level_count;
    for (int i = 0; i < level_count; i++) {
        uint64_t key = key_of(&grid->levels[i], at_a), other = key_of(&grid->levels[i], at_b);
        of_a[i] = may_exist(grid, key) ? slot_of(grid, key)->bucket : NULL;
        of_b[i] = other == key ? of_a[i] : may_exist(grid, other) ? slot_of(grid, other)->bucket : NULL;
        prefetch(of_a[i]);
    }
    for (int i = 0; i < level_count; i++) {
        if (of_a[i] == of_b[i]) {
            TRY(gather(of_a[i], a, b, OVER_EITHER, found));
        } else {
            TRY(gather(of_a[i], a, b, OVER_A, found));
            TRY(gather(of_b[i], a, b, OVER_B_ALONE, found));
        }
    }
    return ZNEAR_OK;
}

znear_status extent_grid_find(const extent_grid *grid, plane_point a, plane_point b, item_list *found) {
    found->count = 0;
    if (a.at[0] != b.at[0] || a.at[1] != b.at[1]) return find_over_either(grid, a, b, found);
    const extent_bucket *buckets[LEVELS];
    for (int i = 0, count = buckets_over(grid, a, buckets); i < count; i++)
        TRY(gather(buckets[i], a, a, OVER_A, found));
    return ZNEAR_OK;
}

/* An item is taken from the cell of its low corner. */
void extent_grid_visit(const extent_grid *grid, void (*visit)(void *context, void *item), void *context) {
    for (const slot *cell = grid->slots; cell <= grid->slots + grid->mask; cell++) {
        if (cell->key == 0) continue;
        const level *level = grid->levels;
        while (level->tag != (cell->key & ~POSITION_MASK)) level++;
        for (const extent_entry *entry = cell->bucket->entries, *end = entry + cell->bucket->count; entry != end;
             entry++)
            if (key_of(level, spot_of(entry->sides)) == cell->key) visit(context, entry->item);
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
    enum { MOST_POINTS = 64, CACHED_BYTES = 4 << 20 };

    assert(count <= MOST_POINTS);
    if (extent_grid_bytes(grid) < CACHED_BYTES) return;
    for (const level *level = grid->levels; level != grid->levels + grid->level_count; level++) {
        uint64_t keys[MOST_POINTS];
        int found = 0;
        for (int i = 0; i < count; i++) {
            uint64_t key = key_of(level, spot_of(points[i].at));
            keys[found] = key;
            found += may_exist(grid, key);
        }
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the first `found` were set.
        for (int i = 0; i < found; i++) prefetch(&grid->slots[home_of(grid, keys[i])]);
        for (int i = 0; i < found; i++) {
            const extent_bucket *bucket = slot_of(grid, keys[i])->bucket;
            if (bucket != NULL) prefetch_bytes(bucket, PREFETCHED_BYTES);
        }
    }
}
