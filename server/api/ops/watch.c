/* Starting a watch. Its events are sent by session_watches.c. */
#include "api/ops/handlers.h"
#include "api/ops/index_read.h"
#include "api/session_watches.h"
#include "catalog/lease.h"

static bool decode_watch(decoder *decoder, const Znear__Watch *given, znear_text *origin, znear_watch_query *query) {
    size_t count;
    bool capped = given->cap_case == ZNEAR__WATCH__CAP_WITHIN;
    *query = (znear_watch_query){
        .k = given->k, .capped = capped, .within = capped ? given->within : 0, .moves = given->moves};
    if (!decode_regions(decoder, given->region, &query->region) ||
        !decode_points(decoder, given->point, &query->point, &count) ||
        !decode_filter(decoder, given->where, &query->where) || !decode_select(decoder, given->select, &query->select))
        return false;
    if (count > 1) return FAIL(decoder->error, INVALID, "a watch searches from one point, not %zu", count);
    if (count == 0) query->point = NULL;
    if (given->origin_case == ZNEAR__WATCH__ORIGIN_NEAR_ID) query->near_id.numbers = &given->near_id;
    if (given->origin_case == ZNEAR__WATCH__ORIGIN_NEAR_TEXT_ID) {
        *origin = text_of_binary(given->near_text_id);
        query->near_id.texts = origin;
    }
    bool has_centre = count > 0 || given->origin_case != ZNEAR__WATCH__ORIGIN__NOT_SET;
    if (has_centre && query->k == 0 && !capped) query->k = DEFAULT_K;
    return true;
}

/* A drop ends the watches that it finds, so one that started meanwhile must notice the drop itself. */
static bool add_watch(call *call, entry *watched, const znear_watch_query *query) {
    znear_watcher *watcher = call->session->watcher;
    if (!check_status(znear_watcher_add(watcher, call->request->id, watched->index, query), &call->error)) return false;
    if (entry_check_watchable(watched, text_of_binary(call->request->index), &call->error)) return true;
    znear_watcher_remove(watcher, call->request->id);
    return false;
}

/* No write to the zone set may be half done. Its lock is taken after the index's, as the engine takes them. */
static bool add_zone_watch(call *call, entry *watched, znear_watch_query *query) {
    znear_text name = text_of_binary(call->request->watch->zones);
    if (compare_names(name, text_of_binary(call->request->index)) == 0)
        return FAIL(&call->error, INVALID, "`zones` must name a zone set, and not the watched index");
    entry *zones = catalog_hold(&call->database->catalog, name);
    if (zones == NULL) return refuse_unknown_index(name, &call->error);
    bool added = entry_check_type(zones, ENTRY_INDEX, &call->error) &&
                 ((entry_fixed_config(zones).zones && !entry_fixed_config(watched).zones) ||
                  FAIL(&call->error, INVALID, "a watch with `zones` needs an index of points and a zone set")) &&
                 (fair_lock_take_watching(&zones->write_lock, HOLD_LONG, time_budget_watch(call->time_budget)) ||
                  FAIL_TIMEOUT(&call->error));
    if (added) {
        query->zones = zones->index;
        added = entry_check_watchable(zones, name, &call->error) && add_watch(call, watched, query);
        fair_lock_release(&zones->write_lock);
    }
    entry_release(zones);
    return added;
}

/* Preparing a large polygon, gathering zones and scanning for the nearest all take long. */
static bool starts_quickly(const index_read *read, const znear_watch_query *query) {
    enum { FEW_VERTICES = 1024, FEW_COORDINATES = 1 << 18 };

    const znear_config *config = &read->info.config;
    bool scans = query->k > 0 && (znear_is_for_vectors(config) || strcmp(config->kind, "array") == 0);
    return read->lease->live && read->call->request->watch->zones.len == 0 &&
           query->region.polygons.vertex_count <= FEW_VERTICES &&
           !(scans && read->info.stored * (size_t)config->dimension > FEW_COORDINATES);
}

static bool add_between_writes(index_read *read, znear_watch_query *query) {
    call *call = read->call;
    lease *lease = read->lease;
    if (starts_quickly(read, query)) return add_watch(call, lease->entry, query);
    call->time_budget->evicting = NULL; /* It has no snapshot while it waits. */
    if (!may_run_here(call, false) || !lease_block_writes(lease, &call->error)) return false;
    lease_end_view(lease);
    write_begin(lease->entry, READERS_USE_READER_SNAPSHOT); /* The engine locks the index, which readers would need. */
    bool added = call->request->watch->zones.len > 0 ? add_zone_watch(call, lease->entry, query)
                                                     : add_watch(call, lease->entry, query);
    write_end(lease->entry);
    lease_unblock_writes(lease);
    return added;
}

bool handle_watch(call *call) {
    const Znear__Watch *given = call->request->watch;
    index_read read;
    znear_watch_query query;
    znear_text origin;
    if (!read_begin(call, &read) || !decode_watch(&read.decoder, given, &origin, &query) || !read_check_points(&read) ||
        !session_watches_admit(call->session, &call->error) || !add_between_writes(&read, &query))
        return false;
    session_watches_acknowledge(call->session, call->request->id, read_shape(&read, NULL));
    return true;
}
