#include "index/zones/zones.h"

#include "index/read/search.h"

znear_status zones_check_config(const znear_config *config, const kind *kind) {
    if (config->metric == ZNEAR_COSINE || config->metric == ZNEAR_DOT)
        return FAIL(ZNEAR_EINVAL, "a zone set cannot take the metric cosine or dot");
    if (kind != &morton_kind)
        return FAIL(ZNEAR_EINVAL, "a zone set is of kind morton, with at most %d dimensions",
                    morton_kind.max_dimension);
    return ZNEAR_OK;
}

znear_status zones_check_suit(const znear_view *zones, const znear_view *view) {
    const space *own = view_space(zones), *other = view_space(view);
    if (!view_is_zone_set(zones)) return FAIL(ZNEAR_EINVAL, "the zones must be a zone set, not an index of points");
    if (view_is_zone_set(view)) return FAIL_ZONE_SET("zone");
    if (own->metric != other->metric || own->p != other->p || own->width != other->width)
        return FAIL(ZNEAR_EINVAL, "the zone set and the index must have the same metric and dimension");
    return ZNEAR_OK;
}

znear_status zones_check(const znear_view *live) {
    const zone_grid *grid = live->store->zones;
    item_list all = {0};
    size_t stored = 0;
    znear_status status = extent_grid_list(grid->fences, &all);
    for (size_t i = 0; status == ZNEAR_OK && i < all.count; i++) {
        const fence *each = item_list_items(&all)[i];
        id_key id = id_key_of_stored(view_schema(live), fence_id(each));
        point_ref zone = view_find(live, &id);
        stored += zone != NULL && zone_fence(live, zone) == each;
    }
    znear_free(all.memory.data);
    TRY(status);
    REQUIRE(stored == live->count, "every zone is in the grid");
    REQUIRE(all.count == stored + grid->removed, "the grid has no other fences");
    return ZNEAR_OK;
}

/* ---- The grid ---- */

typedef struct journal_entry {
    fence *fence; /* the entry is one of its holders */
    bool added;
} journal_entry;

static void let_go(void *fence) {
    fence_release(fence);
}

znear_status store_add_zone_grid(store *store) {
    extent_grid *fences = extent_grid_new();
    store->zones = fences != NULL ? znear_malloc(sizeof *store->zones) : NULL;
    if (store->zones == NULL) {
        extent_grid_free(fences);
        return FAIL_MEMORY();
    }
    *store->zones = (zone_grid){fences};
    store->context.arena.let_go = let_go;
    return ZNEAR_OK;
}

/* Takes out of the grid either the fences that the transaction added, or those that it removed. */
static void end_transaction(zone_grid *grid, bool drops_added) {
    if (grid == NULL) return;
    const journal_entry *entries = grid->journal.data;
    for (size_t i = 0; i < grid->journal_count; i++) {
        fence *each = entries[i].fence;
        if (entries[i].added == drops_added) extent_grid_remove(grid->fences, fence_extent(each), each);
        fence_release(each);
    }
    znear_free(grid->journal.data);
    *grid = (zone_grid){grid->fences};
}

void zone_grid_commit(zone_grid *grid) {
    end_transaction(grid, false);
}

void zone_grid_abort(zone_grid *grid) {
    end_transaction(grid, true);
}

void zone_grid_free(zone_grid *grid) {
    if (grid == NULL) return;
    zone_grid_abort(grid);
    extent_grid_free(grid->fences);
    znear_free(grid);
}

size_t zone_grid_bytes(const zone_grid *grid) {
    return grid != NULL ? extent_grid_bytes(grid->fences) + grid->journal.capacity : 0;
}

static bool in_transaction(const store *store) {
    return store->context.arena.old_below != 0;
}

znear_status zone_grid_reserve(store *store) {
    zone_grid *grid = store->zones;
    if (!in_transaction(store)) return ZNEAR_OK;
    return buffer_reserve(&grid->journal, grid->journal_count + 2, sizeof(journal_entry));
}

static void note(zone_grid *grid, fence *fence, bool added) {
    assert((grid->journal_count + 1) * sizeof(journal_entry) <= grid->journal.capacity);
    ((journal_entry *)grid->journal.data)[grid->journal_count++] = (journal_entry){fence_retain(fence), added};
    grid->removed += !added;
}

znear_status zone_grid_add(store *store, fence *fence) {
    TRY(extent_grid_add(store->zones->fences, fence_extent(fence), fence));
    if (in_transaction(store)) note(store->zones, fence, true);
    return ZNEAR_OK;
}

void zone_grid_remove(store *store, fence *fence) {
    if (in_transaction(store))
        note(store->zones, fence, false);
    else
        extent_grid_remove(store->zones->fences, fence_extent(fence), fence);
}
