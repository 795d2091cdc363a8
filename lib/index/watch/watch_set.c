#include "index/watch/watch_set.h"

#include "index/read/search.h"
#include "index/watch/by_id.h"
#include "index/watch/by_value.h"
#include "index/watch/crossings.h"
#include "index/watch/first_answer.h"
#include "index/watch/hooks.h"
#include "index/watch/nearest.h"
#include "index/watch/queue.h"
#include "index/watch/watched_zones.h"

/* ---- The set ---- */

static znear_status make_set(znear_index *index) {
    watch_set *set = znear_malloc(sizeof *set);
    extent_grid *areas = extent_grid_new();
    if (set == NULL || areas == NULL) {
        znear_free(set);
        extent_grid_free(areas);
        return FAIL_MEMORY();
    }
    *set = (watch_set){.holders = 1,
                       .geo = view_space(&index->live)->metric == ZNEAR_GEO,
                       .lifetime = PTHREAD_MUTEX_INITIALIZER,
                       .index = index,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .areas = areas};
    index->watch_set = set;
    return ZNEAR_OK;
}

watch_set *watch_set_retain(watch_set *set) {
    set->holders++;
    return set;
}

void watch_set_release(watch_set *set) {
    if (set == NULL || atomic_fetch_sub(&set->holders, 1) != 1) return;
    pthread_mutex_destroy(&set->lifetime);
    pthread_mutex_destroy(&set->lock);
    znear_free(set);
}

static void release_buffer(buffer *memory) {
    znear_free(memory->data);
    *memory = (buffer){0};
}

/* Once no one watches, writes pass the set by. */
static void fall_idle(watch_set *set, znear_index *index) {
    expiry_queue_release(&set->expiring, view_schema(&index->live));
    buffer *scratch[] = {&set->departures.bytes, &set->zone_changes,    &set->found.memory, &set->concerns,
                         &set->row_before.bytes, &set->row_after.bytes, &set->linked.memory};
    for (size_t i = 0; i < COUNT_OF(scratch); i++) release_buffer(scratch[i]);
    znear_free(set->by_origin.buckets);
    znear_free(set->by_id.buckets);
    znear_free(set->by_value.buckets);
    set->by_origin = (hash_chains){0};
    set->by_id = (hash_chains){0};
    set->by_value = (hash_chains){0};
    fence_release(set->zone_before);
    set->zone_before = NULL;
    index->watches = NULL;
}

/* ---- Adding and removing watches ---- */

static void remove_watch(watch_set *set, watch *self) {
    watch_replace_area(self, NULL);
    fence_release(self->published_area);
    queue_drop_staged(self);
    nearest_release(self);
    if (self->zones != NULL) watched_zones_leave(self);
    if (self->by_origin.in_bucket.le_prev != NULL) hash_chains_remove(&set->by_origin, &self->by_origin);
    watch_unlink_ids(self);
    watch_unlink_values(self);
    LIST_REMOVE(self, in_set);
    watch_release(self);
}

static znear_status first_area(const watch *self, const znear_watch_query *query, fence **area) {
    const space *space = view_space(watched_view(self->set));
    if (!self->format.has_distances) return fence_new(space, &query->region, 0, NULL, area);
    if (!self->follows) return area_of_ball(space, query->point, self->within, area);
    double centre[MAX_WIDTH];
    *area = NULL;
    if (self->origin_given) return ZNEAR_OK;
    return watch_find_origin(self, centre) ? area_of_ball(space, centre, self->within, area) : ZNEAR_OK;
}

static znear_status place_watch(watch_set *set, watch *self, const znear_watch_query *query) {
    enum { GRID_BYTES = 128 };

    TRY(watch_link_ids(self));
    if (self->type == WATCH_ZONES) {
        TRY(watch_link_values(self, NULL));
        return watched_zones_join(self, query->zones);
    }
    if (self->follows && !self->origin_given)
        TRY(hash_chains_add(&set->by_origin, &self->by_origin, id_hash(view_schema(watched_view(set)), self->origin)));
    if (self->type == WATCH_ORIGIN) return ZNEAR_OK;
    fence *area;
    TRY(first_area(self, query, &area));
    self->bytes += GRID_BYTES + (area != NULL ? fence_bytes(area) : 0);
    znear_status status = watch_link_values(self, area);
    watch_replace_area(self, area);
    return status;
}

static znear_status list_lazily(watch_set *set, watch *self) {
    if (self->type != WATCH_ZONES)
        return first_answer_new(set->index, set->time, &self->area, self->area != NULL, &self->first_answer);
    item_list zones = {0};
    znear_status status = extent_grid_list(self->zones->grid, &zones);
    if (status == ZNEAR_OK)
        status = first_answer_new(set->index, set->time, zones.memory.data, zones.count, &self->first_answer);
    znear_free(zones.memory.data);
    return status;
}

static void note_published_area(watch *self) {
    if (self->published_area == self->area) return;
    fence_release(self->published_area);
    self->published_area = self->area != NULL ? fence_retain(self->area) : NULL;
}

static znear_status stage_first_answer(watch *self) {
    if (self->type != WATCH_ORIGIN) return (self->type == WATCH_NEAREST ? nearest_start : watch_stage_named)(self);
    watch_stage_origin(self);
    return ZNEAR_OK;
}

/* A first answer that is bounded is found at once. */
static znear_status start_watch(watch_set *set, watch *self, const znear_watch_query *query) {
    TRY(place_watch(set, self, query));
    bool is_bounded = self->type == WATCH_NEAREST || self->type == WATCH_ORIGIN || self->id_links != NULL;
    self->touched = true; /* It is published here, and so stays off the set's list. */
    TRY(is_bounded ? stage_first_answer(self) : list_lazily(set, self));
    self->touched = false;
    note_published_area(self);
    if (is_bounded) queue_publish(self, watched_view(set)->fields, true);
    return ZNEAR_OK;
}

znear_status watch_set_add(watch_set *set, watch *self, const znear_watch_query *query) {
    self->holders++;
    self->set = watch_set_retain(set);
    LIST_INSERT_HEAD(&set->watches, self, in_set);
    znear_status status = start_watch(set, self, query);
    if (status == ZNEAR_OK && self->ending == ZNEAR_ENOMEM) status = FAIL_MEMORY();
    if (status != ZNEAR_OK) remove_watch(set, self);
    return status;
}

void watch_set_close(watch *self) {
    watch_set *set = self->set;
    pthread_mutex_lock(&set->lock);
    if (set->index != NULL) {
        self->next_closed = set->closed;
        set->closed = self;
    }
    pthread_mutex_unlock(&set->lock);
}

static void remove_closed(watch_set *set) {
    pthread_mutex_lock(&set->lock);
    watch *closed = atomic_exchange(&set->closed, NULL);
    pthread_mutex_unlock(&set->lock);
    for (watch *next; closed != NULL; closed = next) {
        next = closed->next_closed;
        remove_watch(set, closed);
    }
}

void watch_set_end_all(watch_set *set, znear_status ending, const char *reason) {
    watch *each;
    LIST_FOREACH(each, &set->watches, in_set) watch_end(each, ending, reason);
    watched_zones_end_followers(set, ending, reason);
    expiry_queue_release(&set->expiring, view_schema(watched_view(set))); /* It may lack entries. */
}

void znear_end_watches(znear_index *index, znear_status ending, const char *reason) {
    pthread_rwlock_wrlock(&index->lock);
    if (index->watches != NULL) watch_set_end_all(index->watches, ending, reason);
    pthread_rwlock_unlock(&index->lock);
}

void watches_free(znear_index *index) {
    watch_set *set = index->watch_set;
    if (set == NULL) return;
    pthread_mutex_lock(&set->lifetime);
    watches_take_back(set);
    watch_set_end_all(set, ZNEAR_ESTOPPED, "the watched index or zone set was freed");
    pthread_mutex_lock(&set->lock);
    set->index = NULL;
    set->closed = NULL;
    pthread_mutex_unlock(&set->lock);
    pthread_mutex_unlock(&set->lifetime);
    for (watch *each = LIST_FIRST(&set->watches), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, in_set);
        remove_watch(set, each);
    }
    fall_idle(set, index);
    extent_grid_free(set->areas);
    watch_set_release(set);
}

/* ---- The end of a write ---- */

static watch *next_touched(watch_set *set) {
    watch *next = set->touched;
    if (next != NULL) set->touched = next->next_touched;
    return next;
}

void watches_publish(watch_set *set) {
    if (set == NULL) return;
    for (watch *each; (each = next_touched(set)) != NULL;) {
        if (each->type == WATCH_NEAREST)
            nearest_settle(each);
        else if (each->type == WATCH_ORIGIN)
            watch_stage_origin(each);
        else if (each->origin_moved)
            watch_follow_origin(each);
        note_published_area(each);
        queue_publish(each, watched_view(set)->fields, each->type == WATCH_ORIGIN);
        each->origin_moved = false;
        each->touched = false;
    }
    event_list_clear(&set->departures);
    if (set->zone_change_count > 0) watched_zones_send_changes(set);
}

void watch_set_move(watch *self, const double *centre) {
    self->touched = true; /* It is published here, and so stays off the set's list. */
    if (self->type == WATCH_NEAREST)
        nearest_move(self, centre);
    else
        watch_move_ball(self, centre);
    note_published_area(self);
    queue_publish(self, watched_view(self->set)->fields, true);
    self->touched = false;
}

void watches_take_back(watch_set *set) {
    if (set == NULL) return;
    for (watch *each; (each = next_touched(set)) != NULL;) {
        fence *published = each->published_area;
        if (each->type == WATCH_NEAREST) nearest_take_back(each);
        if (each->area != published) watch_replace_area(each, published != NULL ? fence_retain(published) : NULL);
        queue_drop_staged(each);
        each->origin_moved = false;
        each->touched = false;
    }
    event_list_clear(&set->departures);
    watched_zones_drop_changes(set);
}

/* ---- Time ---- */

/* A search for the points that expire soon is best made while no write waits for it. */
enum { IDLE_LOOK_AHEAD_MS = 500 };

static void pass_time(watch_set *set, int64_t now, int64_t look_ahead) {
    const znear_view *live = watched_view(set);
    int64_t until = MAX(set->time, now);
    if (expiry_queue_cover(&set->expiring, live, set->time, until + look_ahead) != ZNEAR_OK)
        watch_set_end_for_memory(set);
    set->time = until;
    for (point_ref point; (point = expiry_queue_take(&set->expiring, live, until)) != NULL;)
        crossings_of_expiry(set, point);
}

static bool has_followers(watch_set *set) {
    pthread_mutex_lock(&set->lock);
    bool has_any = !LIST_EMPTY(&set->followers);
    pthread_mutex_unlock(&set->lock);
    return has_any;
}

/* Each zone change meets the points that had not expired at its own time. */
static void apply_zone_changes(watch_set *set, int64_t latest) {
    int64_t time = 0;
    for (watched_zones *next; (next = watched_zones_earliest(set, &time)) != NULL;) {
        pass_time(set, MIN(time, latest), 0);
        watched_zones_apply_next(next);
    }
}

/* Before a write, time goes no further than the write's own. */
static void advance(znear_index *index, int64_t now, bool idle) {
    watch_set *set = index->watches;
    if (set == NULL || index->before.store != NULL) return;
    if (UNLIKELY(set->closed != NULL)) remove_closed(set);
    if (LIST_EMPTY(&set->watches) && !has_followers(set)) return fall_idle(set, index);
    if (watched_zones_receive_changes(set)) {
        if (idle) now = store_time(index->live.store, 0); /* A change may have come since the clock was read. */
        apply_zone_changes(set, now);
    }
    pass_time(set, now, idle ? IDLE_LOOK_AHEAD_MS : 0);
    watches_publish(set);
}

void watches_advance(znear_index *index, int64_t now) {
    advance(index, now, false);
}

void znear_advance(znear_index *index) {
    pthread_rwlock_wrlock(&index->lock);
    advance(index, store_time(index->live.store, 0), true);
    pthread_rwlock_unlock(&index->lock);
}

znear_status watch_set_open(znear_index *index, watch_set **out) {
    if (index->before.store != NULL) return FAIL(ZNEAR_EINVAL, "a watch cannot start while a write is prepared");
    if (index->watch_set == NULL) TRY(make_set(index));
    int64_t now = store_time(index->live.store, 0);
    watches_advance(index, now);
    if (index->watches == NULL) index->watch_set->time = now;
    index->watches = index->watch_set;
    *out = index->watch_set;
    return ZNEAR_OK;
}

void watches_rewind(watch_set *set, int64_t to, znear_status outcome) {
    if (outcome != ZNEAR_OK) watch_set_end_for_memory(set);
    expiry_queue_release(&set->expiring, view_schema(watched_view(set)));
    set->time = to;
}

size_t watches_pending_work(const watch_set *set) {
    enum { WORK_PER_ZONE = 16 };

    size_t work = WORK_PER_ZONE * watched_zones_pending(set);
    if (set->expiring.count == 0) return work;
    return work + expiry_queue_due(&set->expiring, store_time(watched_view(set)->store, 0), ZNEAR_LONG_WORK + 1);
}

static bool is_due(watch_set *set) {
    const znear_view *live = watched_view(set);
    if (set->closed != NULL || (LIST_EMPTY(&set->watches) && !has_followers(set))) return true;
    if (live->fields->expiring && set->expiring.covers < store_time(live->store, 0) + IDLE_LOOK_AHEAD_MS) return true;
    return watches_pending_work(set) > 0;
}

bool znear_is_watched(const znear_index *index) {
    return index->watches != NULL;
}

bool znear_advance_is_due(znear_index *index) {
    if (index->watches == NULL || pthread_rwlock_tryrdlock(&index->lock) != 0) return false;
    bool due = index->watches != NULL && is_due(index->watches);
    pthread_rwlock_unlock(&index->lock);
    return due;
}
