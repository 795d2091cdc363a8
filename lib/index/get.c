/* Reads by id. The way from an id to its point is the writer's, so these take their turn between writes. */
#include "index/results.h"
#include "index/search.h"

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
    for (size_t i = 0; i < count; i++) {
        sought_text id = id_seek(schema, ids, i);
        point_ref found = view_find(live, &id);
        counts[i] = found != NULL && !point_has_expired(found, now);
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
