/* All the watches of one index, as its writer sees them. Unless a function says otherwise, its caller holds the index's
 * lock exclusively.
 *
 * Watches have a time of their own. To them a stored point exists just if it expires after that, whether or not it has
 * been reclaimed. Whatever reclaims points first advances the time, so reclaiming makes no events. */
#pragma once

#include "geometry/extent_grid.h"
#include "index/watch/expiry_queue.h"
#include "index/watch/watch.h"

typedef struct watch_set {
    atomic_size_t holders; /* its index, each watch, the watchers, and the sets that follow its zones */
    bool geo;

    pthread_mutex_t lifetime;   /* held by whoever uses `index` without having been given it */
    znear_index *_Atomic index; /* NULL once that is freed */

    pthread_mutex_t lock;                 /* guards the next two, and the inboxes of the followers */
    watch *_Atomic closed;                /* by their readers, and yet to be removed */
    LIST_HEAD(, watched_zones) followers; /* if the index is a zone set */

    int64_t time;
    expiry_queue expiring;
    LIST_HEAD(, watch) watches;
    extent_grid *areas; /* of watches */
    hash_chains by_origin, by_id, by_value;
    LIST_HEAD(, linked_field) linked_fields; /* those with links in `by_value` */
    LIST_HEAD(, watched_zones) zone_sets;    /* that its watches name */

    /* Of the write under way. */
    watch *touched;
    event_list departures; /* see nearest.h */
    buffer zone_changes;   /* if there are followers */
    size_t zone_change_count;

    /* Of the row under way; see crossings.h. */
    uint64_t rows_seen;
    item_list found, linked;
    buffer concerns;
    size_t concern_count;
    event_list row_before, row_after;
    int64_t expiry_before;
    fence *zone_before;
} watch_set;

INLINE znear_view *watched_view(const watch_set *set) {
    return &set->index->live;
}

/* The index's set, brought up to the clock's time. From now on its writes are watched. No transaction is open. */
znear_status watch_set_open(znear_index *index, watch_set **out);

/* These need no lock. */
watch_set *watch_set_retain(watch_set *set);
void watch_set_release(watch_set *set); /* accepts NULL */

/* ---- Watches ---- */

/* Takes in a new watch, and gives it its first answer. If that fails, the watch is left without a set. */
znear_status watch_set_add(watch_set *set, watch *watch, const znear_watch_query *query);

/* For the reader, with no lock: the set will let go of an ended watch. */
void watch_set_close(watch *watch);

/* Lists the watch among those to publish or to take back. */
INLINE void watch_touch(watch *self) {
    if (self->touched) return;
    self->touched = true;
    self->next_touched = self->set->touched;
    self->set->touched = self;
}

/* `area` is as for watch_encode(). */
void watch_stage(watch *watch, const fence *area, event staged);

/* Takes over the area, which may be NULL. */
void watch_replace_area(watch *watch, fence *area);

/* Stages the exits and enters that follow from one area taking the place of another. Either may be NULL. */
void watch_stage_area_change(watch *watch, const fence *from, const fence *to, znear_cause cause);

/* The coordinates of the point that the watch follows. False if it is absent. */
bool watch_find_origin(const watch *watch, double *centre);

/* For a WATCH_ORIGIN: stages that point's row, if it is present. */
void watch_stage_origin(watch *watch);

/* Moves a watch whose origin is given, and publishes the difference. No write is under way. */
void watch_set_move(watch *watch, const double *centre);

/* These move the ball of a WATCH_REGION: to a centre, or away if that is NULL; or to the point that it follows. */
void watch_move_ball(watch *watch, const double *centre);
void watch_follow_origin(watch *watch);

/* When a failure leaves unknown what has changed. */
void watch_set_end_all(watch_set *set, znear_status ending, const char *reason);

INLINE void watch_set_end_for_memory(watch_set *set) {
    watch_set_end_all(set, ZNEAR_ENOMEM, "there was no memory to follow the writes");
}
