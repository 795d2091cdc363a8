#include "index/upkeep/expiry.h"

#include "index/read/search.h"
#include "index/upkeep/background_rebuild.h"
#include "index/watch/hooks.h"
#include "index/write/apply.h"

znear_status reclaim_expired(znear_view *live, int64_t now, size_t most, size_t *done) {
    const store *store = live->store;
    if (store->writer->find_expired == NULL) return ZNEAR_OK; /* Its next base leaves them out. */
    for (; most > 0 && view_has_expired(live, now); most--) {
        TRY(store->writer->reserve(store->impl, (arena_cost){0}));
        point_ref expired = store->writer->find_expired(store->impl, now);
        znear_status status = expired != NULL ? remove_point(live, expired, false) : ZNEAR_OK;
        view_refresh(live);
        TRY(status);
        ++*done;
    }
    return ZNEAR_OK;
}

/* ---- Rewinding the clock ---- */

typedef struct due_points {
    const znear_view *view;
    int64_t by;
    id_list ids;
} due_points;

static znear_status note_if_due(void *context, point_ref point, cell id) {
    due_points *due = context;
    return point_has_expired(due->view, point, due->by) ? id_list_add(&due->ids, id) : ZNEAR_OK;
}

static znear_status rewind_point(znear_view *live, const cell *id, int64_t from, int64_t to) {
    const schema *schema = view_schema(live);
    id_key key = id_key_of_stored(schema, id);
    point_ref point = view_find(live, &key);
    int64_t left = point_expiry(live, point) - from;
    if (left <= 0) return remove_point(live, point, false);
    znear_change update = {ZNEAR_UPDATE, 1, {(const uint64_t *)id, &key.text}, .expires_at = &(int64_t){to + left}};
    return apply_batch(live, &(znear_batch){&update, 1}, &(apply_options){from}, &(znear_outcome){0});
}

/* A stored expiry does not say whether it came from a time to live, which should stay as long as it was, or from a time
 * of day, which should stay as it is. One that is this near was going to pass soon, whichever it is. */
static int64_t last_to_shift(int64_t from, int64_t to) {
    enum { HOUR_MS = 3600000 };

    return from + MIN((from - to) / 10, HOUR_MS);
}

static znear_status rewind_locked(znear_index *index, int64_t from, int64_t to) {
    znear_view *live = &index->live;
    due_points due = {live, last_to_shift(from, to)};
    znear_status status = ZNEAR_OK;
    watches_advance(index, from);
    rebuild_cancel(index);
    if (live->fields->expiring && view_has_expired(live, due.by)) {
        search search;
        search_begin_raw(&search, live);
        status = search_visit(&search, &(region){0}, (match_visitor){note_if_due, &due});
        search_end(&search);
    }
    for (size_t i = 0; i < due.ids.count && status == ZNEAR_OK; i++)
        status = rewind_point(live, id_list_at(&due.ids, i), from, to);
    id_list_release(&due.ids);
    view_refresh(live);
    if (status == ZNEAR_OK) live->store->latest_time = to;
    if (index->watches != NULL) watches_rewind(index->watches, to, status);
    return status;
}

znear_status znear_rewind(znear_index *index, int64_t from, int64_t to) {
    if (to <= 0 || from < to || from > INT64_MAX / 2)
        return FAIL(ZNEAR_EINVAL, "a rewind goes from a time to an earlier one");
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = rewind_locked(index, from, to);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

znear_status index_time(znear_index *index, int64_t given, int64_t *now) {
    store *store = index->live.store;
    if (given == 0 && store->clock == NULL) {
        int64_t latest = store->latest_time;
        given = default_clock();
        if (UNLIKELY(given < latest)) TRY(rewind_locked(index, latest, given));
    }
    *now = store_time(store, given);
    if (UNLIKELY(index->watches != NULL)) watches_advance(index, *now);
    return ZNEAR_OK;
}
