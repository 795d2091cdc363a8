/* Starting a watch. Its events are sent by session_watches.c. */
#include "api/ops/watch.h"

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

/* A request, and what is done with it between two writes. */
typedef struct watch_task {
    index_read read;
    znear_watch_query query;
    znear_text origin;
    bool (*run)(struct watch_task *task);
} watch_task;

static bool begin_task(call *call, watch_task *task) {
    return read_begin(call, &task->read) &&
           decode_watch(&task->read.decoder, call->request->watch, &task->origin, &task->query) &&
           read_check_points(&task->read);
}

/* A drop ends the watches that it finds, so one that started meanwhile must notice the drop itself. */
static bool add_watch(watch_task *task) {
    call *call = task->read.call;
    entry *watched = task->read.lease->entry;
    znear_watcher *watcher = local_watches_watcher(call->session->watches);
    if (!check_status(znear_watcher_add(watcher, call->request->id, watched->index, &task->query), &call->error))
        return false;
    if (entry_check_watchable(watched, text_of_binary(call->request->index), &call->error)) return true;
    znear_watcher_remove(watcher, call->request->id);
    return false;
}

static bool check_zones(entry *zones, entry *watched, error *error) {
    if (zones == watched) return FAIL(error, INVALID, "`zones` must name a zone set, and not the watched index");
    if (!entry_check_type(zones, ENTRY_INDEX, error)) return false;
    znear_config set = zones->fixed_config, points = watched->fixed_config;
    if (!set.zones || points.zones)
        return FAIL(error, INVALID, "a watch with `zones` needs an index of points and a zone set");
    return (set.metric == points.metric && set.p == points.p && set.dimension == points.dimension) ||
           FAIL(error, INVALID, "the zone set and the index must have the same metric and dimension");
}

/* The zone set that the request names, held; or NULL. */
static entry *hold_zones(call *call, entry *watched) {
    znear_text name = text_of_binary(call->request->watch->zones);
    entry *zones = catalog_hold(&call->database->catalog, name);
    if (zones != NULL ? check_zones(zones, watched, &call->error) : refuse_unknown_index(name, &call->error))
        return zones;
    entry_release(zones);
    return NULL;
}

/* No write to the zone set may be half done. Its lock is taken after the index's, as the engine takes them. */
static bool add_zone_watch(watch_task *task) {
    call *call = task->read.call;
    entry *zones = hold_zones(call, task->read.lease->entry);
    if (zones == NULL) return false;
    bool added = fair_lock_take_watching(&zones->write_lock, HOLD_LONG, time_budget_watch(call->time_budget)) ||
                 FAIL_TIMEOUT(&call->error);
    if (added) {
        task->query.zones = zones->index;
        added =
            entry_check_watchable(zones, text_of_binary(call->request->watch->zones), &call->error) && add_watch(task);
        fair_lock_release(&zones->write_lock);
    }
    entry_release(zones);
    return added;
}

static bool move_watch(watch_task *task) {
    call *call = task->read.call;
    return check_status(znear_watcher_move(local_watches_watcher(call->session->watches), call->request->id,
                                           task->read.lease->entry->index, task->query.point),
                        &call->error);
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

static bool run_between_writes(watch_task *task) {
    call *call = task->read.call;
    lease *lease = task->read.lease;
    if (starts_quickly(&task->read, &task->query)) return task->run(task);
    call->time_budget->evicting = NULL; /* It has no snapshot while it waits. */
    if (!may_run_here(call, false) || !lease_block_writes(lease, &call->error)) return false;
    lease_end_view(lease);
    write_begin(lease->entry, READERS_USE_READER_SNAPSHOT); /* The engine locks the index, which readers would need. */
    bool done = task->run(task);
    write_end(lease->entry);
    lease_unblock_writes(lease);
    return done;
}

bool watch_start(call *call, znear_origin origin, znear_index *zones) {
    watch_task task;
    if (!begin_task(call, &task) || !session_watches_admit(call->session, local_watches_new, &call->error))
        return false;
    task.query.origin = origin;
    task.query.zones = zones;
    task.run = zones == NULL && call->request->watch->zones.len > 0 ? add_zone_watch : add_watch;
    if (!run_between_writes(&task)) return false;
    session_watches_acknowledge(call->session, call->request->id, read_shape(&task.read, NULL));
    return true;
}

bool handle_watch(call *call) {
    return watch_start(call, ZNEAR_ORIGIN_STORED, NULL);
}

bool watch_move(call *call) {
    watch_task task;
    task.run = move_watch;
    return begin_task(call, &task) && run_between_writes(&task);
}

bool watch_check_request(call *call, row_shape *shape, size_t *k) {
    watch_task task;
    entry *zones = NULL;
    if (!begin_task(call, &task)) return false;
    if (call->request->watch->zones.len > 0 && (zones = hold_zones(call, task.read.lease->entry)) == NULL) return false;
    task.query.zones = zones != NULL ? zones->index : NULL;
    *shape = read_shape(&task.read, NULL);
    *k = task.query.k;
    bool good = check_status(znear_watch_check(task.read.lease->view, &task.query), &call->error);
    entry_release(zones);
    return good;
}
