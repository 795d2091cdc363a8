/* Setting up the searches of a view. */
#pragma once

#include "index/store.h"

/* A search with no filter, which also sees expired points. Call search_end() afterwards. */
INLINE void search_begin_raw(search *search, const znear_view *view) {
    const store *store = view->store;
    *search = (struct search){
        .reader = store->ground.kind->reader,
        .ground = &store->ground,
        .structure = store->structure,
        .roots = &view->roots,
        .filter = {.schema = &store->ground.schema, .kernels = store->ground.space.kernels},
    };
}

znear_status search_narrow(search *search, const znear_view *view, const znear_filter *where, int64_t now);

/* A search of the points that match `where` and live at `now` (0 asks the clock). Call search_end() afterwards,
 * whatever this returns. */
INLINE znear_status search_begin(search *search, const znear_view *view, const znear_filter *where, int64_t now) {
    search_begin_raw(search, view);
    return where->expression.size > 0 || view_schema(view)->expiring ? search_narrow(search, view, where, now)
                                                                     : ZNEAR_OK;
}

INLINE void search_end(search *search) {
    if (search->filter.terms.data != NULL) filter_destroy(&search->filter);
}

znear_status search_tally(search *search, const region *region, tally *tally);

/* Appends to `ids`, which holds *count cells, the ids of the matches in a region, until there are `most`. */
znear_status search_list_ids(search *search, const region *region, size_t most, buffer *ids, size_t *count);

INLINE bool view_has_expired(const znear_view *view, int64_t now) {
    const store *store = view->store;
    return store->writer->soonest(store->structure, &view->roots) <= now;
}

/* The point with this id in a writer's view, or NULL. Sets *expired if it is there but expired by `now`. */
INLINE point_ref view_find(const znear_view *view, const sought_text *id, const double *destination, int64_t now,
                           bool *expired) {
    const schema *schema = view_schema(view);
    point_ref found = view->store->writer->find(view->store->structure, id, destination);
    const cell *expiry =
        found != NULL && schema->expiring ? ref_cell(schema, found, schema_expiry_column(schema)) : NULL;
    *expired = expiry != NULL && *expiry <= now;
    return found;
}
