/* Reads by id. The way from an id to its point is the writer's, so these take their turn between writes. */
#include "index/read/results.h"
#include "index/read/search.h"

static void make_id_keys(const znear_view *live, znear_ids ids, size_t first, int count, id_key *key) {
    for (int i = 0; i < count; i++) key[i] = id_key_of(view_schema(live), ids, first + i);
    if (count > 1) view_writer(live)->prefetch_ids(live->store->impl, key, count);
}

static znear_status get_locked(const znear_view *live, znear_ids ids, size_t count, const znear_select *select,
                               znear_results *results) {
    const schema *schema = view_schema(live);
    selection selection;
    hit_columns columns;
    TRY(ids_check(schema, ids, count, 0));
    TRY(selection_init(&selection, live, select));
    TRY(results_reserve(results, &selection, count, &columns));
    int64_t now = live->fields->expiring ? store_time(live->store, 0) : 0;
    uint32_t *counts = results->memory->counts.data;
    size_t rows = 0;
    id_key key[MOST_PENDING];
    for (size_t i = 0; i < count; i++) {
        id_key *id = &key[i % MOST_PENDING];
        if (id == key) make_id_keys(live, ids, i, (int)MIN(count - i, MOST_PENDING), key);
        point_ref found = view_find(live, id);
        counts[i] = found != NULL && !point_has_expired(live, found, now);
        if (counts[i]) hit_store(&columns, rows++, (hit){0, found}, schema->width);
    }
    return results_finish(results, live, &selection, rows, count);
}

znear_status znear_get(znear_index *index, znear_ids ids, size_t count, const znear_select *select,
                       znear_results *results) {
    TRY(results_begin(results, count));
    pthread_rwlock_rdlock(&index->lock);
    znear_status status = get_locked(&index->live, ids, count, select, results);
    pthread_rwlock_unlock(&index->lock);
    return status;
}
