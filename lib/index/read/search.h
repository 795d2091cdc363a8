/* Setting up the searches of a view. */
#pragma once

#include "index/store.h"

/* A search with no filter, which also sees expired points. Call search_end() afterwards. */
INLINE void search_begin_raw(search *search, const znear_view *view) {
    const store *store = view->store;
    *search = (struct search){
        .reader = store->context.kind->reader,
        .context = &store->context,
        .impl = store->impl,
        .roots = &view->roots,
        .filter = {.schema = &store->context.schema,
                   .kernels = store->context.space.kernels,
                   .overlay = view_overlay(view)},
    };
}

znear_status search_narrow(search *search, const znear_view *view, const znear_filter *where, int64_t now);

/* A search of the points that match `where` and live at `now` (0 asks the clock). Call search_end() afterwards,
 * whatever this returns. */
INLINE znear_status search_begin(search *search, const znear_view *view, const znear_filter *where, int64_t now) {
    search_begin_raw(search, view);
    return where->expression.size > 0 || view->fields->expiring ? search_narrow(search, view, where, now) : ZNEAR_OK;
}

INLINE void search_end(search *search) {
    if (search->filter.terms.data != NULL) filter_destroy(&search->filter);
    if (UNLIKELY(search->listed != NULL)) znear_free(search->listed);
    if (UNLIKELY(search->filter.confine != NULL)) region_release(&search->filter.confine->region);
}

/* If the filter names few enough ids, looks them up, and makes the search one of just those points. `live` is the
 * writer's view, and has the same points as the search's. So many queries will share the lookups. */
znear_status search_list_by_id(search *search, const znear_view *live, size_t queries);

/* Calls search_list_by_id() if the view is a live one. A snapshot has no id table. */
INLINE znear_status search_try_ids(search *search, const znear_view *view, size_t queries) {
    return search->filter.count > 0 && view->index != NULL ? search_list_by_id(search, view, queries) : ZNEAR_OK;
}

/* Makes the search one of the whole structure again, after search_list_by_id(). */
void search_unlist(search *search);

typedef znear_status search_task(search *own, void *context, size_t task);

/* As parallel_run(), but each task has a copy of the search, whose statistics are then added up. */
znear_status search_in_parallel(search *search, int threads, size_t count, search_task *run, void *context);

znear_status search_aggregate(search *search, const region *region, aggregate *aggregate);

typedef struct match_visitor {
    znear_status (*visit)(void *context, point_ref point, cell id);
    void *context;
} match_visitor;

/* Shows the visitor each match in a region. It must not change the view. */
znear_status search_visit(search *search, const region *region, match_visitor visitor);

/* The same for one of some regions, in a writer's view, whose id table it may use. */
znear_status search_visit_live(search *search, const znear_view *live, const znear_regions *regions, size_t which,
                               match_visitor visitor);

INLINE bool view_has_expired(const znear_view *view, int64_t now) {
    const store *store = view->store;
    return store->writer->soonest(store->impl, &view->roots) <= now;
}

/* The point with this id in a writer's view, expired or not, or NULL. */
INLINE point_ref view_find(const znear_view *view, const id_key *id) {
    return view->store->writer->find(view->store->impl, id);
}

INLINE int64_t point_expiry(const znear_view *view, point_ref point) {
    return expiry_of(ref_value(view_values(view, point), EXPIRY_COLUMN));
}

INLINE bool point_has_expired(const znear_view *view, point_ref point, int64_t now) {
    return point_expiry(view, point) <= now;
}
