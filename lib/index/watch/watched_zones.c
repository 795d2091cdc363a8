#include "index/watch/watched_zones.h"

#include "index/read/search.h"
#include "index/watch/queue.h"
#include "index/zones/zones.h"

typedef struct zone_change {
    fence *from, *to; /* Holds both. Either may be NULL. */
    int64_t time;
} zone_change;

static fence *retain_if_any(fence *zone) {
    return zone != NULL ? fence_retain(zone) : NULL;
}

static void release_changes(const zone_change *changes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fence_release(changes[i].from);
        fence_release(changes[i].to);
    }
}

/* ---- The zone set's side ---- */

void watched_zones_before_write(watch_set *set, point_ref zone) {
    if (!view_is_zone_set(watched_view(set))) return;
    fence_release(set->zone_before);
    set->zone_before = zone != NULL ? fence_retain(zone_fence(watched_view(set), zone)) : NULL;
}

znear_status watched_zones_after_write(watch_set *set, const id_key *id) {
    const znear_view *live = watched_view(set);
    if (!view_is_zone_set(live)) return ZNEAR_OK;
    fence *after = id != NULL ? zone_fence(live, view_find(live, id)) : NULL;
    if (after == set->zone_before) return ZNEAR_OK;
    TRY(buffer_reserve(&set->zone_changes, set->zone_change_count + 1, sizeof(zone_change)));
    zone_change *changes = set->zone_changes.data;
    changes[set->zone_change_count++] = (zone_change){set->zone_before, retain_if_any(after), set->time};
    set->zone_before = NULL;
    return ZNEAR_OK;
}

static void send_to(watched_zones *follower, const zone_change *changes, size_t count) {
    follower->pending += count;
    if (follower->ending == ZNEAR_OK)
        follower->ending = buffer_reserve(&follower->inbox, follower->inbox_count + count, sizeof *changes);
    zone_change *inbox = follower->inbox.data;
    for (const zone_change *each = changes; follower->ending == ZNEAR_OK && each < changes + count; each++)
        inbox[follower->inbox_count++] = (zone_change){retain_if_any(each->from), retain_if_any(each->to), each->time};
}

void watched_zones_send_changes(watch_set *set) {
    watched_zones *follower;
    pthread_mutex_lock(&set->lock);
    LIST_FOREACH(follower, &set->followers, in_source)
    send_to(follower, set->zone_changes.data, set->zone_change_count);
    pthread_mutex_unlock(&set->lock);
    watched_zones_drop_changes(set);
}

void watched_zones_drop_changes(watch_set *set) {
    release_changes(set->zone_changes.data, set->zone_change_count);
    set->zone_change_count = 0;
}

void watched_zones_end_followers(watch_set *set, znear_status ending, const char *reason) {
    watched_zones *follower;
    pthread_mutex_lock(&set->lock);
    LIST_FOREACH(follower, &set->followers, in_source) {
        if (follower->ending != ZNEAR_OK) continue;
        follower->ending = ending;
        follower->reason = reason;
        follower->pending++;
    }
    pthread_mutex_unlock(&set->lock);
}

/* ---- Taking changes in ---- */

static watch *first_watch(const watched_zones *self) {
    return !LIST_EMPTY(&self->by_place) ? LIST_FIRST(&self->by_place) : LIST_FIRST(&self->by_filter);
}

static watch *next_watch(const watch *last) {
    watch *next = LIST_NEXT(last, in_zones);
    return next == NULL && watch_is_found_by_place(last) ? LIST_FIRST(&last->zones->by_filter) : next;
}

static znear_status add_zone(watched_zones *self, fence *zone) {
    TRY(extent_grid_add(self->grid, fence_extent(zone), zone));
    fence_retain(zone);
    return ZNEAR_OK;
}

static znear_status apply_change(watched_zones *self, zone_change change) {
    if (change.to != NULL) TRY(add_zone(self, change.to));
    if (change.from != NULL) extent_grid_remove(self->grid, fence_extent(change.from), change.from);
    for (watch *each = first_watch(self); each != NULL; each = next_watch(each))
        watch_stage_area_change(each, change.from, change.to, ZNEAR_CHANGED);
    fence_release(change.from);
    return ZNEAR_OK;
}

static void drop_received(watched_zones *self) {
    release_changes(self->received.data, self->received_count);
    znear_free(self->received.data);
    self->received = (buffer){0};
    self->received_count = 0;
    self->applied_count = 0;
}

/* The grid has missed changes, so it takes no more, nor any new watch. `reason` is NULL for a lack of memory. */
static void end_watches(watched_zones *self, znear_status ending, const char *reason) {
    drop_received(self);
    pthread_mutex_lock(&self->source->lock);
    self->ending = ending;
    pthread_mutex_unlock(&self->source->lock);
    for (watch *each = first_watch(self); each != NULL; each = next_watch(each)) {
        if (reason != NULL)
            watch_end(each, ending, reason);
        else
            watch_end_for_memory(each);
    }
}

static void receive(watched_zones *self) {
    pthread_mutex_lock(&self->source->lock);
    self->received = self->inbox;
    self->received_count = self->inbox_count;
    znear_status ending = self->ending;
    const char *reason = self->reason;
    self->inbox = (buffer){0};
    self->inbox_count = 0;
    self->pending = 0;
    pthread_mutex_unlock(&self->source->lock);
    if (ending != ZNEAR_OK) end_watches(self, ending, reason);
}

bool watched_zones_receive_changes(watch_set *set) {
    bool has_any = false;
    watched_zones *each;
    LIST_FOREACH(each, &set->zone_sets, in_set) {
        if (!UNLIKELY(each->pending > 0)) continue;
        receive(each);
        has_any = true;
    }
    return has_any;
}

static const zone_change *next_change(const watched_zones *self) {
    return (const zone_change *)self->received.data + self->applied_count;
}

watched_zones *watched_zones_earliest(watch_set *set, int64_t *time) {
    watched_zones *earliest = NULL;
    watched_zones *each;
    LIST_FOREACH(each, &set->zone_sets, in_set) {
        if (each->received_count == 0 || (earliest != NULL && next_change(each)->time >= *time)) continue;
        earliest = each;
        *time = next_change(each)->time;
    }
    return earliest;
}

void watched_zones_apply_next(watched_zones *self) {
    znear_status status = apply_change(self, *next_change(self));
    if (status != ZNEAR_OK) return end_watches(self, status, NULL);
    self->applied_count++;
    if (self->applied_count == self->received_count) drop_received(self);
}

size_t watched_zones_pending(const watch_set *set) {
    size_t count = 0;
    const watched_zones *each;
    LIST_FOREACH(each, &set->zone_sets, in_set) count += each->pending;
    return count;
}

/* ---- Joining and leaving ---- */

static void release_zone(void *context, void *zone) {
    (void)context;
    fence_release(zone);
}

static void watched_zones_free(watched_zones *self) {
    if (self->source != NULL) {
        pthread_mutex_lock(&self->source->lock);
        LIST_REMOVE(self, in_source);
        pthread_mutex_unlock(&self->source->lock);
        watch_set_release(self->source);
    }
    release_changes(self->inbox.data, self->inbox_count);
    znear_free(self->inbox.data);
    if (self->grid != NULL) extent_grid_visit(self->grid, release_zone, NULL);
    extent_grid_free(self->grid);
    LIST_REMOVE(self, in_set);
    znear_free(self);
}

typedef struct zone_copier {
    watched_zones *to;
    const znear_view *from;
} zone_copier;

static znear_status copy_zone(void *context, point_ref zone, cell id) {
    (void)id;
    const zone_copier *self = context;
    return add_zone(self->to, zone_fence(self->from, zone));
}

/* The zone set is locked, so no change falls between the copy and the inbox. */
static znear_status follow(watched_zones *self, znear_index *zone_set, const znear_view *points) {
    const znear_view *zones = &zone_set->live;
    watch_set *source;
    TRY(zones_check_suit(zones, points));
    TRY(watch_set_open(zone_set, &source));
    self->text_ids = view_schema(zones)->text_ids;
    self->source = watch_set_retain(source);
    pthread_mutex_lock(&source->lock);
    LIST_INSERT_HEAD(&source->followers, self, in_source);
    pthread_mutex_unlock(&source->lock);

    search search;
    znear_status status = search_begin(&search, zones, &(znear_filter){0}, source->time);
    if (status == ZNEAR_OK)
        status = search_visit(&search, &(region){0}, (match_visitor){copy_zone, &(zone_copier){self, zones}});
    search_end(&search);
    return status;
}

static bool is_following(const watched_zones *self, const znear_index *zone_set) {
    pthread_mutex_lock(&self->source->lock);
    bool follows = self->source->index == zone_set && self->ending == ZNEAR_OK;
    pthread_mutex_unlock(&self->source->lock);
    return follows;
}

static znear_status find_or_follow(watch_set *set, znear_index *zone_set, watched_zones **out) {
    LIST_FOREACH(*out, &set->zone_sets, in_set)
    if (is_following(*out, zone_set)) return ZNEAR_OK;
    watched_zones *made = znear_calloc(1, sizeof *made);
    if (made == NULL) return FAIL_MEMORY();
    LIST_INSERT_HEAD(&set->zone_sets, made, in_set);
    made->grid = extent_grid_new();
    pthread_rwlock_wrlock(&zone_set->lock);
    znear_status status = made->grid != NULL ? follow(made, zone_set, watched_view(set)) : FAIL_MEMORY();
    pthread_rwlock_unlock(&zone_set->lock);
    if (status == ZNEAR_OK)
        *out = made;
    else
        watched_zones_free(made);
    return status;
}

znear_status watched_zones_join(watch *self, znear_index *zone_set) {
    watch_set *set = self->set;
    watched_zones *zones;
    TRY(find_or_follow(set, zone_set, &zones));
    if (first_watch(zones) == NULL) self->bytes += extent_grid_bytes(zones->grid);
    struct watch_list *list = watch_is_found_by_place(self) ? &zones->by_place : &zones->by_filter;
    LIST_INSERT_HEAD(list, self, in_zones);
    self->zones = zones;
    self->format.text_zones = zones->text_ids;
    return ZNEAR_OK;
}

void watched_zones_leave(watch *self) {
    LIST_REMOVE(self, in_zones);
    if (first_watch(self->zones) == NULL) watched_zones_free(self->zones);
}
