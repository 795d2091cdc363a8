#include "index/read/search.h"

#include "base/parallel.h"
#include "filter/named_ids.h"
#include "kinds/search/match_list.h"

znear_status search_narrow(search *search, const znear_view *view, const znear_filter *where, int64_t now) {
    filter_scope scope = view_scope(view);
    TRY(filter_compile(&search->filter, &scope, where));
    if (!view->fields->expiring) return ZNEAR_OK;
    if (now == 0) now = store_time(view->store, 0);
    return view_has_expired(view, now) ? filter_require_unexpired(&search->filter, now) : ZNEAR_OK;
}

/* ---- Filters on the id ---- */

/* A search by place meets one of m matches every n / m points, so more lookups than this cost more than it does. */
static size_t few_ids(const znear_view *live) {
    return 16 + (size_t)sqrt((double)live->count) / 2;
}

typedef struct id_lister {
    const znear_view *live;
    match_list *found;
} id_lister;

static void list_if_stored(void *context, const id_key *id) {
    const id_lister *self = context;
    point_ref point = view_find(self->live, id);
    if (point != NULL) self->found->refs[self->found->count++] = point;
}

znear_status search_list_by_id(search *search, const znear_view *live, size_t queries) {
    /* A long list has been read once already, so looking it up costs only a few times as much again. */
    size_t most = MAX(few_ids(live), live->count / 64 / MAX(queries, 1));
    cover cover;
    id_ranges ranges = {live->next_id, few_ids(live)};
    TRY(named_ids_cover(&search->filter, ranges, &cover));
    if (cover.points > most) return ZNEAR_OK;
    match_list *found = search->listed = match_list_new(cover.points);
    if (found == NULL) return FAIL_MEMORY();
    named_ids_visit(&search->filter, ranges, &cover, list_if_stored, &(id_lister){live, found});
    search->blocks_examined += cover.points;
    match_list_filter(found, &search->filter, cover.count > 1);
    search->reader = &match_list_reader;
    return ZNEAR_OK;
}

void search_unlist(search *search) {
    znear_free(search->listed);
    search->listed = NULL;
    search->reader = search->context->kind->reader;
}

/* ---- Several threads ---- */

typedef struct shared_search {
    const search *model;
    search_task *run;
    void *context;
    _Atomic uint64_t blocks_examined, points_examined, exact_path;
} shared_search;

static znear_status run_on_copy(void *context, size_t task, znear_watch watch) {
    shared_search *shared = context;
    search own = *shared->model;
    own.watch = watch;
    own.blocks_examined = own.points_examined = own.exact_path = 0;
    if (task > 0) TRY(watch_check(watch)); /* A short task never asks by itself. */
    TRY(shared->run(&own, shared->context, task));
    shared->blocks_examined += own.blocks_examined;
    shared->points_examined += own.points_examined;
    shared->exact_path += own.exact_path;
    return ZNEAR_OK;
}

znear_status search_in_parallel(search *search, int threads, size_t count, search_task *run, void *context) {
    shared_search shared = {search, run, context};
    znear_status status = parallel_run(threads, count, search->watch, run_on_copy, &shared);
    search->blocks_examined += shared.blocks_examined;
    search->points_examined += shared.points_examined;
    search->exact_path += shared.exact_path;
    return status;
}

/* ---- Whole regions ---- */

znear_status search_aggregate(search *search, const region *region, aggregate *aggregate) {
    hit_cursor *matches;
    TRY(search->reader->open_range(search, region, &matches));
    znear_status status = matches->aggregate(matches, aggregate);
    matches->free(matches);
    return status;
}

znear_status search_visit(search *search, const region *region, match_visitor visitor) {
    enum { STEP = 256 };

    hit_cursor *matches;
    TRY(search->reader->open_range(search, region, &matches));
    znear_status status = ZNEAR_OK;
    for (size_t count = STEP; status == ZNEAR_OK && count == STEP;) {
        cell ids[STEP];
        point_ref refs[STEP];
        count = 0;
        status = matches->next(matches, STEP, &(hit_columns){.ids = ids, .refs = refs}, &count);
        for (size_t i = 0; i < count && status == ZNEAR_OK; i++)
            status = visitor.visit(visitor.context, refs[i], ids[i]);
    }
    matches->free(matches);
    return status;
}

znear_status search_visit_live(search *search, const znear_view *live, const znear_regions *regions, size_t which,
                               match_visitor visitor) {
    region region;
    TRY(region_init(&region, view_space(live), regions, which));
    znear_status status = search_try_ids(search, live, 1);
    if (status == ZNEAR_OK) status = search_visit(search, &region, visitor);
    region_release(&region);
    search_unlist(search);
    return status;
}
